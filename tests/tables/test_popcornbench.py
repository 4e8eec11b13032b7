import json
import os
from pathlib import Path

import pytest
from support.sweeps import PROJECT, write
from support.workflows import kernelsweep

from kernelsweep.errors import UsageError
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.popcornbench import count_flags, read_published

PUBLISHED = Path(
    os.environ.get("KERNELSWEEP_PUBLISHED_CSV")
    or PROJECT.parent / "shared/published/popcornbench_all_results.csv"
)
TABLE = """\
set_id,mode,task,level,model,correct,outcome,speedup,power_w,energy_mj,occupancy,sol_score,timeout_recovered,llm_total_tokens
s,all,1_A.py,1,m-5.5,True,correct,1250.5,310.25,2.5,140.5,0.5,False,12000
s,all,2_B.py,1,m-5.5,True,correct,1.125,0.0,0.0,50.5,-1,False,900
s,all,1_A.py,2,m-5.5,True,correct,,,,,,True,100
s,all,3_C.py,2,m-5.5,False,error,,,,,,False,100
s,all,4_D.py,2,m-5.5,False,in_progress,,,,,,False,100
"""
EUROPEAN = TABLE.replace(",", ";").replace(".", ",").replace(",py", ".py").replace("m-5,5", "m-5.5")


@pytest.fixture
def read(tmp_path):
    return lambda content: read_published(write(tmp_path / "t.csv", content))


def test_errors_and_unfinished_runs_count_and_impossible_values_are_null_with_a_reason(read):
    runs = read(TABLE)
    [row] = leaderboard("s", runs)
    assert (row.variant, row.n, row.correct, row.fast_1, row.fast_2) == ("s/all", 5, 3, 0.4, 0.2)
    assert (row.problems, row.total_tokens, row.fast_1_custom, row.device_fast_1) == (5, 13200, None, None)
    assert [run.flags for run in runs[:3]] == [
        "impossible_occupancy,suspect_speedup",
        "zero_power",
        "timeout_recovered",
    ]
    assert (runs[0].speedup, runs[0].power_w, runs[0].occupancy_pct) == (1250.5, 310.25, None)
    assert "140.5" in json.loads(runs[0].not_measured)["occupancy_pct"]
    assert (runs[1].power_w, runs[1].kernel_energy_mj, runs[1].sol) == (None, None, None)


@pytest.mark.parametrize(
    "saved",
    [
        EUROPEAN,
        EUROPEAN.replace("1250,5", "1.250,5").replace("12000", "12.000"),
        TABLE.replace("1250.5", '"1,250.5"').replace("12000", '"12,000"'),
        "\ufeffResults;;\r\n;;\r\n" + EUROPEAN.replace("True", "TRUE").replace("\n", "\r\n;;;\r\n"),
        "sep=;\n" + EUROPEAN.replace("True", "WAHR").replace("False", "FALSCH"),
        TABLE.replace(",", "\t"),
    ],
)
def test_a_spreadsheets_copy_gives_the_same_rows(read, saved):
    assert read(saved) == read(TABLE)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TABLE.replace("speedup", "pace"), "no line is a header with the columns speedup"),
        (TABLE.replace("1250.5", "fast"), "line 2: speedup is 'fast'; write a plain number"),
        (TABLE.replace("1250.5", "1250,5"), "line 2: it has 15 cells, and the header 14"),
        (
            EUROPEAN.replace("310,25", "310.25"),
            "line 2: power_w is '310.25'; the file's other numbers have ','",
        ),
        (TABLE.replace("False,error", "True,error"), "line 5: correct is 'True'; that contradicts"),
        (TABLE.replace("in_progress", "lost"), "line 6: outcome is 'lost'; write one of"),
        (TABLE.partition("\n")[0], "has no rows"),
        (b"PK\x03\x04", "is a workbook; save it as CSV"),
        (TABLE.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(read, saved, message):
    with pytest.raises(UsageError, match=message):
        read(saved)


def test_an_import_has_a_leaderboard_and_a_report_but_never_replaces_a_sweep(tmp_path):
    write(tmp_path / "t.csv", TABLE)
    assert json.loads(kernelsweep(tmp_path, "import", "t.csv", "--out", "r", "--json").stdout)["runs"] == 5
    assert "3/5" in kernelsweep(tmp_path, "leaderboard", "r").stdout
    assert kernelsweep(tmp_path, "report", "r").returncode == 0
    assert len(list(tmp_path.glob("r/report/runs/*.html"))) == 5
    write(tmp_path / "r/manifest.json", "{}")
    assert "holds a sweep" in kernelsweep(tmp_path, "import", "t.csv", "--out", "r").stderr


@pytest.mark.skipif(
    not PUBLISHED.exists(), reason="set KERNELSWEEP_PUBLISHED_CSV to PopcornBench's all_results.csv"
)
def test_the_published_table_is_reproduced():
    runs = read_published(PUBLISHED)
    rows = {(row.variant, row.model): row for row in leaderboard("s", runs)}
    for key, expected in {
        ("set1/all", "gpt-5.5-priority"): (89, 89, 0.921, 0.753, 17.69, 6.80),
        ("set1/all", "fw-glm-5-1"): (89, 70, 0.618, 0.404, 5.90, 2.27),
        ("set1/all", "grok-4.3"): (89, 59, 0.449, 0.292, 3.13, 1.30),
        ("set1/st", "gpt-5.5-priority"): (89, 43, 0.449, 0.303, 8.76, 3.78),
    }.items():
        row = rows[key]
        rates, means = (row.fast_1, row.fast_2), (row.geomean_speedup, row.median_speedup)
        assert (row.n, row.correct, *(round(x, 3) for x in rates), *(round(x, 2) for x in means)) == expected
    flags = count_flags(runs)
    names = ("impossible_power", "impossible_occupancy", "zero_power", "suspect_speedup")
    assert (len(runs), *(flags[name] for name in names)) == (1102, 53, 156, 383, 109)
