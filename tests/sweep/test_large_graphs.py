"""The shortcuts through Snakemake's internals, each tried in a process of its own."""

import subprocess
import sys

from support.sweeps import write

SNAKEFILE = """
import snakemake.dag, snakemake.rules
from kernelsweep.sweep import large_graphs

large_graphs.spare_repeated_work()
for replaced in (snakemake.dag.ScriptProcessor.process_job, snakemake.rules.get_function_params):
    assert replaced.__module__ == large_graphs.__name__

rule:
    output: "{name}.txt"
    script: "{wildcards.name}.py"
"""


def test_they_take_hold_and_each_jobs_own_script_is_still_looked_for(tmp_path):
    def dry_run(*targets):
        command = [sys.executable, "-m", "snakemake", "--dry-run", *targets]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    write(tmp_path / "Snakefile", SNAKEFILE)
    for name in "abcde":
        write(tmp_path / f"{name}.py", "")
    assert (done := dry_run("a.txt", "b.txt")).returncode == 0, done.stderr
    done = dry_run(*(f"{name}.txt" for name in "abcdef"))
    assert done.returncode == 1 and "f.py" in done.stdout + done.stderr
