"""Rows to and from Parquet. The row type gives the schema, so that a column of nulls keeps its type."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from types import NoneType
from typing import TypeVar, get_args

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from kernelsweep.errors import UsageError
from kernelsweep.records.store import write_atomically
from kernelsweep.tables.rows import Row

R = TypeVar("R", bound=Row)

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


def write_rows(path: Path, row_type: type[R], rows: Iterable[R]) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist([vars(row) for row in rows], schema_of(row_type)), buffer)
    write_atomically(path, buffer.getvalue().to_pybytes())


def read_rows(path: Path, row_type: type[R]) -> list[R]:
    try:
        return [row_type.model_validate(row) for row in pq.ParquetFile(path).read().to_pylist()]
    except (pa.ArrowInvalid, ValidationError) as error:
        raise UsageError(f"{path} is damaged or of another version; delete it and run the sweep") from error
