"""What editors and type checkers know of the keywords."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAM = """\
from pathlib import Path
import ifscale
ifscale.audit("t.csv", decision="d", k=[5, 10], groups=["a", ["a", "b"]], out=Path("out"))
ifscale.audit("t.csv", weights={"a": 2}, bins={"a": [1, 2.5]}, similarity={"s": {}}, seed=None)
ifscale.compare("t.csv", decision=("d", "e"), time_budget="2m", fail_if="pcs<0.9")
ifscale.Neighbours("t.csv", k=5, ties="first")
ifscale.scorer("pcs", spec="audit.toml", features=["a"])
ifscale.audit("t.csv", decison="d")  # call-arg
ifscale.audit("t.csv", delta="half")  # arg-type
ifscale.compare("t.csv", mode="quick")  # arg-type
ifscale.Neighbours("t.csv", decision="d")  # call-arg
ifscale.scorer("pcs", k=0.5)  # arg-type
"""


def test_mypy_finds_misspelt_keywords_and_wrong_types(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = re.findall(r"program\.py:(\d+): error: .*\[([\w-]+)\]$", said, re.M)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == [(str(at), line.split("# ")[1]) for at, line in lines if "#" in line], said
