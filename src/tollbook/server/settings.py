"""Keeping a node's settings current: its own file, and the terms that any node or command has published."""

import logging
from contextlib import suppress

from tollbook.config.file import Config, load_config
from tollbook.core.snapshot import Snapshot
from tollbook.errors import LedgerUnavailable, TollbookError
from tollbook.home import Home
from tollbook.store.ledger import Ledger

log = logging.getLogger(__name__)


class Settings:
    def __init__(self, home: Home, config: Config, ledger: Ledger) -> None:
        self.config = config
        self.snapshot: Snapshot = ledger.snapshot()
        self._home = home
        self._ledger = ledger
        self._seen = self._stamp()
        self._applied: object = None  # so it is read once more: it may have changed while the server started
        self._warn_if_stale()

    def refresh(self) -> bool:
        """Returns whether anything changed. It blocks, so it runs on a thread of its own."""
        config = self.config
        last, self._seen = self._seen, self._stamp()
        # The file is read once it has stood still for a tick: half a file can be valid, and lack its limits.
        if last and self._seen == last != self._applied:
            self._read_file()
            self._applied = last
        if self._ledger.terms_version() == self.snapshot.version and self.config == config:
            return False
        self.snapshot = self._ledger.snapshot()
        log.info("Settings reloaded: the terms are at version %d.", self.snapshot.version)
        return True

    def _read_file(self) -> None:
        try:
            config = load_config(self._home.config_path)
            self._home.publish(self._ledger, config)
        except LedgerUnavailable:
            raise
        except (TollbookError, OSError) as error:
            log.error("Keeping the old settings. %s", error)
            return
        if _fixed_at_start(config) != _fixed_at_start(self.config):
            log.warning("A new address, certificate or database takes effect at the next start.")
        self.config = config

    def _warn_if_stale(self) -> None:
        if self.snapshot.terms != self.config.terms:
            log.warning(
                "The ledger has newer terms (version %d) than %s, and those are enforced. "
                "To put this file in force, run `tollbook publish`.",
                self.snapshot.version,
                self._home.config_path,
            )

    def _stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            stat = self._home.config_path.stat()
            return stat.st_ino, stat.st_mtime_ns, stat.st_size
        return None


def _fixed_at_start(config: Config) -> tuple[object, ...]:
    server = config.server
    return (
        config.database,
        server.host,
        server.port,
        server.pulse_port,
        server.tls_cert,
        server.pulse_client_ca,
    )
