"""The programs in docs/python-runs.md, and the commands of the tutorial, do what the pages say."""

import os
import pathlib
import re
import subprocess

import pytest

from tests.python.run.commands import HANSA, ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "program", blocks("python-runs.md", "python"), ids=["builder", "sweep", "by hand"]
)
def test_runs_from_python(program, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)


def test_from_flower(tmp_path, monkeypatch, capsys):
    (program,) = blocks("from-flower.md", "python")
    test_runs_from_python(program, tmp_path, monkeypatch, capsys)


def test_the_tutorial_leads_from_a_csv_file_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("examples").symlink_to(ROOT / "examples")
    pathlib.Path("crops.toml").write_text(blocks("tutorial.md", "toml")[0])
    script = "".join(block for block in blocks("tutorial.md", "sh") if "crops" in block)
    path = os.environ | {"PATH": f"{HANSA.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], env=path, check=True)
    page = pathlib.Path("out/crops-sweep/report.html").read_text()
    assert all(f"train.algorithm={name}" in page for name in ("local", "fed_avg", "central"))
