"""Each built-in algorithm is short enough to be read beside its paper."""

import re
import unittest
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "src/hansa/learning/baselines"


def lengths():
    """The lines of each function that gives a `Definition`, from its signature to its end."""
    sources = "".join(path.read_text() for path in FOLDER.glob("*.cc"))
    found = re.finditer(r"^Definition (\w+)\(.*?^}$", sources, re.MULTILINE | re.DOTALL)
    return {match[1]: len(match[0].splitlines()) for match in found}


class BaselineLengthsTest(unittest.TestCase):
    def test_every_declared_baseline_is_counted(self):
        declared = re.findall(r"\(BaselineDef, (\w+)\)", (FOLDER / "baseline_defs.cc").read_text())
        self.assertIn("fed_avg", declared)
        self.assertEqual(set(declared) - set(lengths()), set())

    def test_none_is_over_25_lines(self):
        self.assertEqual({name: count for name, count in lengths().items() if count > 25}, {})

    def test_the_body_of_fed_avg_is_at_most_6_lines(self):
        self.assertLessEqual(lengths()["fed_avg"] - 2, 6)
