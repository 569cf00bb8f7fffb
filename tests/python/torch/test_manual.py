"""The program in docs/pytorch.md prints what its comments say, and the example learns."""

import pathlib
import re
import runpy
import sys

ROOT = pathlib.Path(__file__).parents[3]


def test_first_program(capsys):
    page = (ROOT / "docs" / "pytorch.md").read_text(encoding="utf-8")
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
