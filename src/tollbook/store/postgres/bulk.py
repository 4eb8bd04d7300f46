"""Many rows, or many reads, as one statement."""

from collections.abc import Mapping, Sequence

import msgspec

from tollbook.store.database import Row
from tollbook.store.postgres import dialect


def for_each(sql: str, rows: Sequence[Row]) -> bytes:
    """The rows go between dollar quotes. JSON can spell every `$` another way, so none can end the quote."""
    document, kinds = dialect.as_json(rows)
    before, after = dialect.for_each(sql, kinds)
    return b"%b$$%b$$%b" % (before, document.replace(b"$", b"\\u0024"), after)


def select_all(header: bytes, asked: Mapping[str, Sequence[Row]]) -> bytes:
    """One JSON value with the header's values, and the rows of each statement for each of its parameters."""
    reads = [b"(SELECT json_agg(each) FROM (%b) each)" % for_each(sql, rows) for sql, rows in asked.items()]
    return b"SELECT json_build_array(json_build_array(%b), json_build_array(%b))" % (header, b",".join(reads))


def read_all(document: bytes | None) -> tuple[list[int], list[list[Row]]]:
    header, reads = msgspec.json.decode(document or b"")
    return header, [[tuple(row.values()) for row in rows or ()] for rows in reads]
