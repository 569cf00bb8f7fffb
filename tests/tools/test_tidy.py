"""Which sources tools/tidy.py reads, in a small repository and with a stand-in for clang-tidy."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILES = {
    ".clang-tidy": "Checks: one\n",
    ".gitignore": "/build/\n",
    "src/hansa/inner.h": "int inner();\n",
    "src/hansa/outer.h": '#include "hansa/inner.h"\nint outer();\n',
    "src/hansa/a.cc": "#include <vector>\n\nint a;\n",
    "src/hansa/b.cc": '#include "hansa/outer.h"\nint b;\n',
    "src/hansa/c.cc": '#include "hansa/outer.h"\nint c;\n',
    "build/clang-tidy-14": '#!/bin/sh\nbasename "$4" >>build/read\n! grep FAULT "$4"\n',
}
ALL = ["a.cc", "b.cc", "c.cc"]


class TidyTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        for name, text in FILES.items():
            self.append(name, text)
        (self.root / "build/clang-tidy-14").chmod(0o755)
        self.git("init")
        self.first = self.commit()

    def git(self, *arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *who, *arguments]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message", "a change")
        return self.git("rev-parse", "HEAD")

    def append(self, name, text="int more;\n"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            file.write(text)

    def read(self, *bases, flags="-O2", status=0):
        """The names of the sources that one run gives to clang-tidy."""
        build = self.root / "build"
        commands = [{"file": str(path), "command": flags} for path in self.root.rglob("*.cc")]
        (build / "compile_commands.json").write_text(json.dumps(commands))
        (build / "read").write_text("")
        done = subprocess.run(
            [sys.executable, "-m", "tools.tidy", "--base", " ".join(bases)],
            cwd=self.root,
            env={"PATH": f"{build}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual((done.returncode, done.stderr), (status, ""))
        return sorted((build / "read").read_text().split())

    def test_changed_and_new_sources_only(self):
        self.append("src/hansa/a.cc")
        self.append("src/hansa/d.cc")
        self.append("README.md")
        (self.root / "src/hansa/b.cc").unlink()
        self.assertEqual(self.read(self.first), ["a.cc", "d.cc"])

    def test_a_changed_header_is_read_through_one_source(self):
        self.append("src/hansa/inner.h")
        self.assertEqual(self.read(self.first), ["b.cc"])
        self.append("src/hansa/inner.h")
        self.append("src/hansa/c.cc")
        self.assertEqual(self.read(self.first), ["c.cc"])

    def test_changed_checks_apply_to_everything(self):
        self.append(".clang-tidy", "# another\n")
        self.assertEqual(self.read(self.first), ALL)

    def test_moves_and_includes_are_no_change(self):
        self.git("mv", "src/hansa/a.cc", "src/a.cc")
        (self.root / "src/hansa/inner.h").rename(self.root / "src/hansa/moved.h")
        (self.root / "src/hansa/outer.h").write_text('#include "hansa/moved.h"\n\nint outer();\n')
        self.append("src/hansa/b.cc", "#include <map>\n")
        self.assertEqual(self.read(self.first), [])
        self.append("src/a.cc")
        self.assertEqual(self.read(self.first), ["a.cc"])

    def test_the_newest_base_in_the_history_counts(self):
        self.append("src/hansa/a.cc")
        second = self.commit()
        self.append("src/hansa/b.cc", "FAULT\n")
        abandoned = self.commit()
        self.git("commit", "--amend", "--message", "reworded")
        for bases in ([self.first, second], [second, self.first], [second, abandoned, "0" * 40]):
            self.assertEqual(self.read(*bases, status=1), ["b.cc"])
        self.assertEqual(self.read("0" * 40, status=1), ALL)

    def test_a_clean_source_is_read_again_only_if_something_in_it_changes(self):
        self.assertEqual(self.read(), ALL)
        self.assertEqual(self.read(), [])
        self.append("src/hansa/a.cc", "#include <map>\n")
        self.assertEqual(self.read(), ["a.cc"])
        self.append("src/hansa/inner.h")
        self.assertEqual(self.read(), ["b.cc", "c.cc"])
        self.append(".clang-tidy", "# another\n")
        self.assertEqual(self.read(), ALL)
        self.assertEqual(self.read(flags="-O1"), ALL)

    def test_a_finding_is_reported_every_time(self):
        self.append("src/hansa/a.cc", "FAULT\n")
        self.assertEqual(self.read(status=1), ALL)
        self.assertEqual(self.read(status=1), ["a.cc"])
