"""pytest silently skips folders with some names, such as `build`, and files that are named wrongly."""

import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def test_every_file_with_tests_is_collected():
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "-p", "no:cacheprovider"]
    listed = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True)
    assert listed.returncode == 0, listed.stdout[-3000:]
    collected = set(re.findall(r"(?m)^tests/(\S+\.py)::", listed.stdout))
    with_tests = [path for path in TESTS.rglob("*.py") if re.search(r"(?m)^def test_", path.read_text())]
    assert collected == {str(path.relative_to(TESTS)) for path in with_tests}
