"""The certificate that a node's listeners show: the user's own, or one from the home's local authority."""

import logging
from pathlib import Path

from tollbook.config.file import Server
from tollbook.errors import TollbookError
from tollbook.home import Home
from tollbook.tls import ensure_local_tls, server_context

log = logging.getLogger(__name__)


class Certificate:
    """Pulse always has TLS. The gateway has it when the user brings a certificate."""

    def __init__(self, home: Home, server: Server) -> None:
        self._folder = home.folder
        self._server = server
        client_ca = home.folder / server.pulse_client_ca if server.pulse_client_ca else None
        self.for_pulse = server_context(*self._files(), client_ca)
        self.for_gateway = server_context(*self._files()) if server.tls_cert else None
        if self.for_gateway:
            self.for_gateway.set_alpn_protocols(["http/1.1"])
        self.advice = "" if server.tls_cert else f" (trust {home.folder / 'tls' / 'ca.pem'})"

    def reload(self) -> None:
        """Take up a renewed certificate without a restart. A broken one leaves the old in place."""
        try:
            files = self._files()
            server_context(*files)
        except (TollbookError, OSError) as error:
            log.error("Keeping the old certificate. %s", error)
            return
        for context in filter(None, (self.for_pulse, self.for_gateway)):
            context.load_cert_chain(*files)

    def _files(self) -> tuple[Path, Path | None]:
        if self._server.tls_cert and self._server.tls_key:
            return self._folder / self._server.tls_cert, self._folder / self._server.tls_key
        return ensure_local_tls(self._folder / "tls").certificate, None
