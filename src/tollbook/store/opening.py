"""Opening the database that a setting names."""

from pathlib import Path

from tollbook.errors import TollbookError
from tollbook.store.database import Database
from tollbook.store.sqlite import Sqlite

Location = Path | str  # a SQLite file, or a PostgreSQL URL


def locate(setting: str, folder: Path) -> Location:
    if setting.startswith(("postgresql://", "postgres://")):
        return setting
    if "://" in setting:
        raise TollbookError(
            "A database is the path of a SQLite file, or a URL that starts with postgresql://."
        )
    return folder / Path(setting).expanduser()


def open_database(location: Location) -> Database:
    if isinstance(location, Path):
        return Sqlite(location)
    try:
        from tollbook.store.postgres.connection import Postgres
    except ImportError:
        raise TollbookError(
            "PostgreSQL needs Tollbook's `postgres` extra: pip install '.[postgres]'."
        ) from None
    return Postgres(location)
