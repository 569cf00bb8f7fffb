"""The Makefile's own logic. Nothing here builds or installs anything."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]


def make(*arguments):
    return subprocess.run(
        ["make", "--no-print-directory", *arguments],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
        check=False,
    )


def commands(*arguments):
    """What make would run in a fresh clone."""
    done = make("--dry-run", "--always-make", *arguments)
    if done.returncode != 0:
        raise AssertionError(done.stderr)
    return done.stdout


def environments(*arguments):
    """The Pythons that make would install."""
    return set(re.findall(r"^touch build/([\w.-]+)/ready$", commands(*arguments), re.MULTILINE))


class MakefileTest(unittest.TestCase):
    def setUp(self):
        self.listed = set(re.findall(r"^  make ([a-z-]+)", make("help").stdout, re.MULTILINE))

    def test_help_lists_every_command_in_the_docs(self):
        pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        text = "".join(page.read_text(encoding="utf-8") for page in pages)
        shown = set(re.findall(r"`make ([a-z-]+)", text))
        for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
            shown.update(re.findall(r"^make ([a-z-]+)", block, re.MULTILINE))
        self.assertIn("demo", shown)
        self.assertEqual(shown - self.listed - {"help"}, set())

    def test_six_pythons_serve_every_command(self):
        installed = environments(*self.listed - {"test-pytorch-version"})
        self.assertEqual(installed, {"venv", "tensorflow", "pytorch", "tff", "flower", "pfl"})

    def test_the_demo_and_the_tests_need_no_peer_and_no_reference_material(self):
        self.assertEqual(environments("demo"), set())
        self.assertEqual(environments("test"), {"venv"})
        self.assertNotRegex(commands("demo", "test", "SHARED=elsewhere"), "elsewhere|/with-")

    def test_a_python_of_your_own_takes_the_place_of_ours(self):
        names = ("TENSORFLOW", "PYTORCH", "TFF", "FLOWER", "PFL", "JAX")
        arguments = ["bench", "interop", *(f"{name}_PYTHON=/mine/python" for name in names)]
        self.assertEqual(environments(*arguments), {"venv"})
        self.assertNotIn("with-jax", commands(*arguments))

    def test_check_all_goes_on_after_a_failure_and_reports_each_check(self):
        done = make("check-all", "CHECKS=shared-folder help", "SHARED=/nowhere")
        self.assertNotEqual(done.returncode, 0)
        self.assertRegex(done.stdout, r"FAILED +shared-folder +\d+ s\npassed +help +\d+ s\n$")
        self.assertEqual(make("check-all", "CHECKS=help").returncode, 0)
