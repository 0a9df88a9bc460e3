import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.study.commands import SWEEPS


@pytest.mark.slow
def test_a_terminal_shows_a_bar_with_time_left_and_the_leader_and_then_the_answer(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "study.launch", SWEEPS / "paced.py", "--no-confirm"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=terminal, stderr=terminal) as launcher:
        os.close(terminal)
        with suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert launcher.returncode == 0
    assert re.search(r"━+.* \d/6 trials, 0:\d\d:\d\d left, leader rho=0\.\d+ \(val 0\.\d+\)", text)
    assert re.search(r"Best \(quick scale, digits\): rho=.*report\.html.*-m study\.ui", text, re.S)
