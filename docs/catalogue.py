"""Writes the catalogue at the end of problems.md from the problem files."""

import ast
import itertools
from pathlib import Path

from kernelsweep.problems.files import find_files, load_problems

PAGE = Path(__file__).with_name("problems.md")
START = "<!-- `make catalogue` writes everything below. -->\n"


def catalogue() -> str:
    files = find_files([str(PAGE.parents[1] / "problems")], "problems")
    problems = sorted(load_problems(files).values(), key=lambda each: (each.domain, each.level, each.name))
    lines = []
    for domain, members in itertools.groupby(problems, key=lambda each: each.domain):
        lines += ["", f"### `{domain}`", "", "| Level | Problem | Computes |", "|---|---|---|"]
        for each in members:
            summary = ast.get_docstring(ast.parse(each.source.text)).partition("\n\n")[0]
            link = f"[{each.name}](../problems/level{each.level}/{each.name}.py)"
            text = " ".join(summary.split()).replace("|", "\\|")
            lines.append(f"| {each.level} | {link} | {text} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(START)[0] + START + catalogue()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
