"""Collecting the tests imports neither torch nor ExecuTorch."""

import subprocess
import sys

import pytest
from support import ROOT

COLLECT = """
import sys, pytest
status = pytest.main(["--collect-only", "-q", "-p", "no:cacheprovider"])
print(int(status), sorted({"torch", "executorch"} & sys.modules.keys()))
"""


@pytest.mark.slow
def test_collection_imports_neither_library():
    result = subprocess.run([sys.executable, "-c", COLLECT], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "0 []", result.stdout[-2000:]
