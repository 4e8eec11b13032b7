import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sweeps import correct_run, label, write

from kernelsweep.errors import UsageError
from kernelsweep.records.run import STAGES
from kernelsweep.tables.folder import KERNELS, LEADERBOARD, RUNS, read_leaderboard, write_tables
from kernelsweep.tables.manifest import Entry, Manifest, write_manifest


@pytest.fixture
def root(tmp_path):
    entry = Entry(label=label(), records={stage: f"{stage}.json" for stage in STAGES})
    write_manifest(tmp_path, Manifest(name="s", cells=[entry]))
    return tmp_path


def store_records(root):
    for stage in STAGES:
        write(root / f"{stage}.json", correct_run().record(stage).model_dump_json())


def test_the_schemas_do_not_depend_on_the_data(root):
    write_tables(root)
    empty = [pq.read_schema(root / table) for table in (RUNS, LEADERBOARD, KERNELS)]
    store_records(root)
    write_tables(root)
    assert [pq.read_schema(root / table) for table in (RUNS, LEADERBOARD, KERNELS)] == empty
    assert empty[0].field("sol").type == pa.float64()
    assert pq.read_table(root / KERNELS).num_rows == 8
    assert read_leaderboard(root)[0].median_speedup == 4


def test_a_damaged_record_is_one_row_that_names_it(root):
    store_records(root)
    write(root / "timing.json", '{"call": ')
    write_tables(root)
    [row] = pq.read_table(root / RUNS).to_pylist()
    assert row["outcome"] == "infrastructure_error"
    assert "timing.json is damaged" in row["reason"]


def test_a_damaged_table_is_named(root):
    write(root / LEADERBOARD, "not parquet")
    with pytest.raises(UsageError, match="is damaged"):
        read_leaderboard(root)
