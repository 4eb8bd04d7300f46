"""The tables of working state, where each value of the core is one row of JSON."""

from functools import cached_property


class StateTable:
    def __init__(self, name: str, key: tuple[str, ...], indexed: str | None = None) -> None:
        self.name = name
        self.key = key
        self.indexed = indexed  # an attribute of the value that has a column of its own

    @cached_property
    def select(self) -> str:
        return f"SELECT state FROM {self.name} WHERE {self._matches}"

    @cached_property
    def delete(self) -> str:
        return f"DELETE FROM {self.name} WHERE {self._matches}"

    @cached_property
    def upsert(self) -> str:
        values = (self.indexed, "state") if self.indexed else ("state",)
        updates = ", ".join(f"{column} = excluded.{column}" for column in values)
        return f"{insert(self.name, *self.key, *values)} ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {updates}"

    @cached_property
    def prune(self) -> str:
        key = ", ".join(self.key)
        return (
            f"DELETE FROM {self.name} WHERE ({key}) IN "
            f"(SELECT {key} FROM {self.name} WHERE forget_at < ? LIMIT ?) RETURNING 1"
        )

    @property
    def _matches(self) -> str:
        return " AND ".join(f"{column} = ?" for column in self.key)


def insert(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


STATE_TABLES = {
    table.name: table
    for table in (
        StateTable("accounts", ("account",), "due_at"),
        StateTable("flags", ("name",)),
        StateTable("group_totals", ("group_id",)),
        StateTable("open_turns", ("account", "turn_id")),
        StateTable("ended_turns", ("account", "turn_id"), "forget_at"),
        StateTable("bindings", ("account", "name"), "forget_at"),
    )
}
