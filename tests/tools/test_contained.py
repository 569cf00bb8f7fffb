import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = """
import signal, subprocess, sys
stopped, left = (subprocess.Popen(["sleep", "600"]) for _ in range(2))
stopped.send_signal(signal.SIGINT)
stopped.wait()
print(sys.argv[1])
sys.exit(3)
"""


class ContainedTest(unittest.TestCase):
    def test_processes_can_be_interrupted_and_none_is_left_to_hold_the_output_open(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "leaves_one.py").write_text(PROGRAM)
            run = subprocess.run(
                [sys.executable, "-m", "tools.contained", "leaves_one", "argument"],
                cwd=Path(__file__).parents[2],
                env={**os.environ, "PYTHONPATH": folder},
                capture_output=True,
                text=True,
                timeout=300,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
            )
        self.assertEqual((run.returncode, run.stdout), (3, "argument\n"))
