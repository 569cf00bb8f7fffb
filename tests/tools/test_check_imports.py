import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def check(files):
    """Runs the check on a package of those files, and gives its exit code and output."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "hansa")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        command = [sys.executable, "-m", "tools.check_imports", root]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.returncode, result.stdout


class CheckImportsTest(unittest.TestCase):
    def assert_passes(self, files):
        self.assertEqual(check(files), (0, "The imports are in order.\n"))

    def assert_fails(self, message, files):
        code, output = check(files)
        self.assertEqual(code, 1)
        self.assertIn(message, output)

    def test_own_part_rows_above_and_other_libraries_are_allowed(self):
        self.assert_passes(
            {
                "_types.py": "import numpy\nfrom hansa import _core",
                "learning/__init__.py": "from hansa.learning import a",
                "learning/a.py": "from hansa import _types\nfrom hansa.learning import b",
                "learning/b.py": "from hansa.arrays import grad",
            }
        )

    def test_a_row_below_is_refused_however_it_is_imported(self):
        for line in (
            "import hansa.learning.a",
            "from hansa import learning",
            "from .learning import a",
            "def f(): from hansa.learning.a import b",
            "importlib.import_module('hansa.learning')",
            "if not TYPE_CHECKING: import hansa.learning",
        ):
            with self.subTest(line):
                files = {"_types.py": f"\n{line}", "learning/__init__.py": ""}
                self.assert_fails("_types.py:2: imports hansa.learning", files)

    def test_the_same_row_is_refused(self):
        self.assert_fails(
            "data is not in a row above learning", {"learning/a.py": "import hansa.data"}
        )

    def test_only_imports_for_types_are_exempt(self):
        for_types = "if TYPE_CHECKING:\n    import hansa.learning\n"
        self.assert_passes({"_types.py": for_types})
        self.assert_fails("hansa.data", {"_types.py": f"{for_types}else:\n    import hansa.data"})

    def test_nothing_imports_the_package_itself(self):
        for line in ("import hansa", "from hansa import SERVER"):
            self.assert_fails("the module that defines it", {"simulation/a.py": line})

    def test_only_the_package_itself_computes_a_name(self):
        line = "importlib.import_module(f'hansa.{name}')"
        self.assert_passes({"__init__.py": line})
        self.assert_fails("spell it out", {"_types.py": line})

    def test_a_circle_within_a_part_is_named(self):
        files = {"_a.py": "import hansa._b", "_b.py": "def f(): import hansa._a"}
        self.assert_fails("circle: hansa._a -> hansa._b -> hansa._a", files)

    def test_a_circle_may_go_through_the_init_of_a_folder(self):
        files = {
            "learning/a.py": "import hansa.learning.models.b",
            "learning/models/__init__.py": "",
            "learning/models/b.py": "",
        }
        self.assert_passes(files)
        files["learning/models/__init__.py"] = "import hansa.learning.a"
        self.assert_fails("circle", files)

    def test_an_unknown_part_or_an_empty_package_is_refused(self):
        self.assert_fails("misc is in no row", {"misc.py": ""})
        self.assert_fails("_misc is in no row", {"_misc/a.py": ""})
        self.assert_fails("no Python file", {})
