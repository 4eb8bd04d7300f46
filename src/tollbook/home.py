"""The folder where everything lives. Whatever is missing from it is created, private to the user."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from platformdirs import user_data_path

from tollbook import catalogue
from tollbook.config.file import Config, load_config
from tollbook.errors import TollbookError
from tollbook.store.ledger import Ledger
from tollbook.store.sqlite import Database


class Home:
    def __init__(self, folder: Path | None = None, overrides: Mapping[str, str] = os.environ) -> None:
        self._overrides = overrides
        chosen = folder or overrides.get("TOLLBOOK_HOME") or user_data_path("tollbook")
        self.folder = Path(chosen).expanduser().absolute()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.config_path = Path(overrides.get("TOLLBOOK_CONFIG") or self.folder / "tollbook.toml")

    def config(self) -> Config:
        if not self.config_path.exists():
            create_private(
                self.config_path, (resources.files("tollbook.config") / "starter.toml").read_text("utf-8")
            )
        return load_config(self.config_path)

    def ledger_path(self, config: Config) -> Path:
        database = self._overrides.get("TOLLBOOK_DATABASE") or config.database or "ledger.db"
        if "://" in database:
            raise TollbookError("`database` must be the path of a SQLite file.")
        return self.folder / Path(database).expanduser()

    def connect(self, config: Config) -> Ledger:
        return Ledger(Database(self.ledger_path(config)), catalogue.open_catalogue)

    def open_ledger(self, config: Config | None = None) -> Ledger:
        """The ledger, with this configuration's terms in force."""
        config = config or self.config()
        ledger = self.connect(config)
        ledger.publish(config.terms)
        return ledger


def create_private(path: Path, content: str) -> None:
    """Write a file that only this user can read. It appears whole, and never replaces one that exists."""
    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent) as draft,
        suppress(FileExistsError),
    ):
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
