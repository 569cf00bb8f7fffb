import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = """
import subprocess, sys
subprocess.Popen(["sleep", "600"])
print(sys.argv[1])
sys.exit(3)
"""


class ContainedTest(unittest.TestCase):
    def test_no_process_is_left_to_hold_the_output_open(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "leaves_one.py").write_text(PROGRAM)
            run = subprocess.run(
                [sys.executable, "-m", "tools.contained", "leaves_one", "argument"],
                cwd=Path(__file__).parents[2],
                env={**os.environ, "PYTHONPATH": folder},
                capture_output=True,
                text=True,
                timeout=300,
            )
        self.assertEqual((run.returncode, run.stdout), (3, "argument\n"))
