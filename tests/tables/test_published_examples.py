"""The published default sweep, and the README's table of it."""

import shutil

from support.sweeps import PROJECT, PUBLISHED
from support.workflows import kernelsweep

from kernelsweep.tables.standing import read_standing
from kernelsweep.tables.units import digits


def test_the_readmes_table_is_what_the_published_records_say():
    lines = (PROJECT / "README.md").read_text(encoding="utf-8").splitlines()
    rows = [row for row in read_standing(PUBLISHED).runs if row.model == "examples"]
    assert len(rows) == 6
    for row in rows:
        cells = [
            row.problem,
            f"{digits(row.ref_time_us)} / {digits(row.kernel_time_us)}",
            f"{digits(row.speedup)}×",
            f"{digits(row.speedup_vs_compiled)}×",
            f"{row.ref_launches} / {row.kernel_launches}",
            f"{digits(row.ref_energy_mj)} / {digits(row.kernel_energy_mj)}",
        ]
        assert f"| {' | '.join(cells)} |" in lines


def test_a_copy_that_lost_only_its_audits_is_still_read_from_its_records(tmp_path):
    copy = shutil.copytree(PUBLISHED, tmp_path / "copy", ignore=shutil.ignore_patterns("audits", "report"))
    said = kernelsweep(tmp_path, "status", copy).stdout
    assert "the same command goes on" in said and "lacks their records" not in said
    assert kernelsweep(tmp_path, "report", copy).returncode == 0
    [page] = (copy / "report/runs").glob("contact_map-*.html")
    assert "ModelNew" in page.read_text(encoding="utf-8")
    assert "from its tables" not in (copy / "report/index.html").read_text(encoding="utf-8")
