import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

APT = {"apt-get": 'echo "apt-get $*"', "id": "echo 0"}
# Every package is installed, but for one that was removed and one that dpkg has never heard of.
TWO_MISSING = """
shift 2
for package; do
  case $package in
    cmake) echo "$package config-files" ;;
    ccache) ;;
    *) echo "$package installed" ;;
  esac
done
exit 1
"""


def install(group, programs, *options):
    """Runs the script on a system whose only programs are `programs`, env and grep."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("env", "grep"):
            Path(folder, name).symlink_to(shutil.which(name))
        for name, body in programs.items():
            Path(folder, name).write_text(f"#!/bin/sh\n{body}\n")
            Path(folder, name).chmod(0o755)
        command = ["tools/install-packages", *options, group]
        return subprocess.run(
            command, env={"PATH": folder}, capture_output=True, text=True, check=False
        )


class InstallPackagesTest(unittest.TestCase):
    def test_installs_only_what_is_missing(self):
        result = install("build", APT | {"dpkg-query": TWO_MISSING})
        self.assertEqual(result.returncode, 0)
        self.assertIn("apt-get install --yes --no-install-recommends cmake ccache\n", result.stdout)

    def test_only_names_what_is_missing_if_asked(self):
        result = install("build", APT | {"dpkg-query": TWO_MISSING}, "--missing")
        self.assertEqual((result.returncode, result.stdout), (0, "cmake ccache\n"))

    def test_does_nothing_if_nothing_is_missing(self):
        result = install("demo", APT | {"dpkg-query": TWO_MISSING})
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_uses_sudo_when_not_root(self):
        user = APT | {"dpkg-query": TWO_MISSING, "id": "echo 1000"}
        self.assertIn(
            "sudo apt-get update", install("build", user | {"sudo": "echo sudo $*"}).stdout
        )
        without_sudo = install("build", user)
        self.assertEqual(without_sudo.returncode, 1)
        self.assertIn("apt-get install cmake ccache", without_sudo.stderr)

    def test_prints_the_list_on_other_systems(self):
        result = install("build", {})
        self.assertEqual(result.returncode, 0)
        self.assertIn("libdnnl-dev", result.stderr)
