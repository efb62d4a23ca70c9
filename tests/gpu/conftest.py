import os
import subprocess
import sys

import pytest


@pytest.fixture
def run_python():
    """Runs a program in a process of its own, and gives all that it printed."""

    def run(code, **variables):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=environment | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        return done.stdout + done.stderr

    return run
