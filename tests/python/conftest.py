"""These tests run against the installed wheel, with JAX on the xjit platform. `./dev pytest` sets that up."""
import os
import subprocess
import sys

import pytest

os.environ["JAX_PLATFORMS"] = "xjit"


@pytest.fixture
def python():
    """Runs a script in a fresh process. A variable that is None is left out of its environment."""

    def run(script, **variables):
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True,
                              timeout=300)

    return run


def pytest_terminal_summary(terminalreporter):
    """In the words that ./dev adds up."""
    passed, failed, errors, skipped = (len(terminalreporter.stats.get(outcome, ()))
                                       for outcome in ("passed", "failed", "error", "skipped"))
    terminalreporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
