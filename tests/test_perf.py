import json
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_gpu_command_agrees_with_its_peers_at_a_small_size(repository):
    command = [sys.executable, "-m", "perf.gpu", "--small"]
    done = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["case"] == "run"
