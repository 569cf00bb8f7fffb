"""Files that a run from Python has stored still open."""

import pytest

import hansa
from tests.python.run.commands import ROOT

SAMPLE = ROOT / "tests" / "python" / "samples" / "traced_1" / "experiment.toml"


def test_version_1_of_the_program_and_of_the_examples(tmp_path):
    result = hansa.train(SAMPLE, out=tmp_path)
    assert result.metrics["train_loss"] == pytest.approx([2.016386, 1.957268, 1.869830], rel=1e-5)


def test_a_damaged_program_is_refused(tmp_path):
    cut = tmp_path / "cut.pb"
    cut.write_bytes(SAMPLE.with_name("traced.program.pb").read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"train\.program: the file is damaged"):
        hansa.train(SAMPLE, {"train.program": cut}, out=tmp_path / "out")
