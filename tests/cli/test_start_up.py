"""`autobid evaluate` starts without importing the libraries that only other work needs."""

import subprocess
import sys

SCRIPT = """
import sys
from autobid_env.cli.main import app
app(["evaluate", "constant", "--episodes", "2", "--set", "impressions=1000"], standalone_mode=False)
print([name for name in ("duckdb", "pyarrow", "scipy.stats", "torch") if name in sys.modules])
"""


def test_evaluate_imports_no_unneeded_library():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.splitlines()[-1] == "[]"
