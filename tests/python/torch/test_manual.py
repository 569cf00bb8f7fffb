"""The PyTorch programs in the docs print what their comments say, and the example learns."""

import pathlib
import re
import runpy
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[3]


@pytest.mark.parametrize("name", ["pytorch.md", "tutorial.md", "writing-algorithms.md"])
def test_first_program(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    program = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)


def test_example(capsys, monkeypatch):
    example = ROOT / "examples" / "python" / "pytorch_classification.py"
    monkeypatch.syspath_prepend(example.parent)
    monkeypatch.setattr(sys, "argv", [example.name, "--short"])
    runpy.run_path(str(example), run_name="__main__")
    ours, theirs = re.findall(r"([\d.]+) (?:on Hansa|in PyTorch)", capsys.readouterr().out)
    assert ours == theirs
