"""Rows to and from Parquet. The row type gives the schema, so that a column of nulls keeps its type."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from kernelsweep.errors import UsageError
from kernelsweep.records.store import write_atomically
from kernelsweep.tables.rows import Row

R = TypeVar("R", bound=Row)

_BATCH_ROWS = 20_000
_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", tz="UTC"),
}


def schema_of(row_type: type[Row]) -> pa.Schema:
    columns = []
    for name, field in row_type.model_fields.items():
        kinds = get_args(field.annotation) or (field.annotation,)
        columns.append(pa.field(name, _ARROW_TYPES[kinds[0]], nullable=NoneType in kinds))
    return pa.schema(columns)


@contextlib.contextmanager
def writing(path: Path, row_type: type[R]) -> Iterator[Callable[[Iterable[R]], None]]:
    """Rows are compressed in batches, so that millions of them need little memory."""
    schema, buffer = schema_of(row_type), pa.BufferOutputStream()
    batch: list[dict[str, Any]] = []

    def flush() -> None:
        writer.write_table(pa.Table.from_pylist(batch, schema))
        batch.clear()

    def add(rows: Iterable[R]) -> None:
        batch.extend(map(vars, rows))
        if len(batch) >= _BATCH_ROWS:
            flush()

    with pq.ParquetWriter(buffer, schema) as writer:
        yield add
        flush()
    write_atomically(path, buffer.getvalue().to_pybytes())


def write_rows(path: Path, row_type: type[R], rows: Iterable[R]) -> None:
    with writing(path, row_type) as add:
        add(rows)


def read_rows(path: Path, row_type: type[R]) -> list[R]:
    try:
        return [row_type.model_validate(row) for row in pq.ParquetFile(path).read().to_pylist()]
    except (pa.ArrowInvalid, ValidationError) as error:
        raise UsageError(f"{path} is damaged or of another version; upgrade, or add --rebuild") from error
