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

PATTERNS = r"""
import random
import snakemake.api  # first, for its modules import each other
import snakemake.io as io
from snakemake.exceptions import WildcardError
from kernelsweep.sweep import large_graphs

TEXTS = ["a", "b/c", "-", ".", "7", "é", "+", "\\1"]
PARTS = [*TEXTS, "{x}", "{y}", "{ x }", r"{n,\d{1,2}}", "{z,a|b/c}", "{missing}", "{}", "}"]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except WildcardError as error:
        return type(error), str(error)


def answers():
    draw, filled, matched = random.Random(0), [], []
    for _ in range(2000):
        pattern = "".join(draw.sample(PARTS, draw.randint(1, 5)))
        values = {"x": draw.choice(TEXTS), "y": draw.choice(TEXTS), "z": draw.choice(TEXTS), "n": 7}
        filled.append(outcome(io.apply_wildcards, pattern, values))
        for target in (str(filled[-1]), "".join(draw.choices(TEXTS, k=4))):
            found = io.IOFile(pattern, rule=None).match(target)
            matched.append(found and found.groupdict())
    return filled, matched


filled, matched = answers()
assert {type(each) for each in filled} == {str, tuple} and None in matched and any(matched)
large_graphs.spare_repeated_work()
assert io.apply_wildcards.__module__ == io._IOFile.match.__module__ == large_graphs.__name__
assert answers() == (filled, matched)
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


def test_patterns_are_filled_and_matched_as_snakemake_does():
    done = subprocess.run([sys.executable, "-c", PATTERNS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
