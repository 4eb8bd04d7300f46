"""A flat table as Parquet, with exact decimals and real timestamps."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tollbook.errors import TollbookError
from tollbook.reports.tabular import Kind, Table

_PLACES = 23  # 38 digits are the most that every reader takes, and amounts are below 10^15
_ROW_GROUP = 50_000
_TYPES = {
    "text": pa.string(),
    "json": pa.string(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "amount": pa.decimal128(38, _PLACES),
    "instant": pa.timestamp("ms", "UTC"),
}


def write_parquet(out: BinaryIO, table: Table) -> None:
    schema = pa.schema([(name, _TYPES[kind]) for name, kind in table.kinds.items()])
    with pq.ParquetWriter(out, schema, compression="zstd") as writer:
        group = []
        for columns in table.batches:
            arrays = [
                _array(*each, column) for each, column in zip(table.kinds.items(), columns, strict=True)
            ]
            group.append(pa.record_batch(arrays, schema))
            if sum(map(len, group)) >= _ROW_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group = []
        writer.write_table(pa.Table.from_batches(group, schema))


def _array(name: str, kind: Kind, values: Sequence[Any]) -> Any:
    if kind not in ("amount", "instant"):
        return pa.array(values, _TYPES[kind])
    try:
        return pa.array(values, pa.string()).cast(_TYPES[kind])
    except pa.ArrowInvalid:
        raise TollbookError(
            f"A value of {name} has more than {_PLACES} decimal places, and Parquet would round it. "
            "Export JSON Lines or CSV."
        ) from None
