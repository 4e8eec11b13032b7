"""The examples in docs/python.md."""

import re

from support.sweeps import PROJECT, write

_BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (PROJECT / "docs/python.md").read_text())
[MODELS] = [text for language, text in _BLOCKS if language == "yaml"]


def write_modules(folder):
    """Writes the blocks that start with a file's name, and returns the other blocks as one script."""
    script = []
    for text in (text for language, text in _BLOCKS if language == "python"):
        if named := re.match(r"# (\w+\.py)\n", text):
            write(folder / named[1], text)
        else:
            script.append(text)
    return "\n".join(script)
