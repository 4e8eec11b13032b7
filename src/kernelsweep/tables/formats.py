"""Tables as Markdown, LaTeX and CSV, escaped so that no name is read as markup or a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from kernelsweep.tables.rows import Row
from kernelsweep.tables.sheets import DisplayTable
from kernelsweep.tables.text import printable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, [ and * would be read as options of the last line break
        "*": "{*}",
        "×": r"$\times$",
        "–": "--",
    }
)
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
"""Where a spreadsheet would see a formula start: also after a semicolon, since some split cells there."""


def markdown(sheet: DisplayTable) -> str:
    def escape(text: object) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    rule = "|---" * sheet.names + "|--:" * (len(sheet.headings) - sheet.names) + "|"
    table = "\n".join([line(sheet.headings), rule, *map(line, sheet.rows)])
    return "\n\n".join([table, *(f"{escape(note)}." for note in (sheet.title, *sheet.notes))]) + "\n"


def latex(sheet: DisplayTable) -> str:
    """The table as a `tabular` environment that needs no LaTeX package."""

    def line(cells: Iterable[object]) -> str:
        return " & ".join(_one_line(cell).translate(_LATEX) for cell in cells) + r" \\"

    width = len(sheet.headings)
    notes = [
        rf"\multicolumn{{{width}}}{{l}}{{{line([note])[:-3]}}} \\" for note in (sheet.title, *sheet.notes)
    ]
    lines = [
        rf"\begin{{tabular}}{{{'l' * sheet.names}{'r' * (width - sheet.names)}}}",
        *(r"\hline", line(sheet.headings), r"\hline"),
        *map(line, sheet.rows),
        r"\hline",
        *notes,
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(row_type: type[Row], rows: Sequence[Row]) -> str:
    """Every column, unrounded. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(row_type.model_fields)
    for row in rows:
        values = (getattr(row, column) for column in row_type.model_fields)
        writer.writerow(_FORMULA.sub(r"\1'", printable(v)) if isinstance(v, str) else v for v in values)
    return text.getvalue()


def _one_line(text: object) -> str:
    return " ".join(printable(str(text)).split())
