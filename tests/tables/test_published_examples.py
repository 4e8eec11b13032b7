"""The README's table of the default sweep."""

from support.sweeps import PROJECT, PUBLISHED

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
