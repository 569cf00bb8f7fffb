"""What a run makes of texts and of a module that gives its loss and its logits by name."""

import csv
import functools
import json
import pathlib

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import hansa
from hansa.learning import models
from tests.python.run.commands import command

WORDS = 26
RECORDS = [{"who": n % 2, "text": "abcdefg"[n % 4 :], "label": "xy"[n % 4 // 2]} for n in range(20)]
PRIVATE = {"privacy": {"clip_norm": 1.0, "noise_multiplier": 1.0}}


class Letters:
    def __init__(self, size=WORDS):
        self.size = size

    def __len__(self):
        return self.size

    def __call__(self, text, **_):
        return {"input_ids": [ord(letter) - ord("a") for letter in text]}


class Network(nn.Module):
    """Its task is a class for the "text", one for each "token", or the "next" token."""

    def __init__(self, task):
        super().__init__()
        self.task = task
        self.words = nn.Embedding(WORDS, 4)
        self.head = nn.Linear(4, 2 if task == "text" else WORDS)

    def forward(self, input_ids, attention_mask, labels=None):
        logits = self.head(self.words(input_ids) * attention_mask[..., None])
        if self.task == "text":
            logits = logits[:, 0]
        if labels is None:
            return {"logits": logits}
        if self.task == "next":
            labels = functional.pad(labels, (0, 1), value=-100)[:, 1:]
        loss = functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
        return {"loss": loss, "logits": logits}


@functools.cache
def converted(task):
    torch.manual_seed(0)
    ids = torch.ones(2, 6, dtype=torch.int64)
    batch = {
        "input_ids": ids,
        "attention_mask": ids,
        "labels": ids[:, 0] if task == "text" else ids,
    }
    return models.from_torch_module(Network(task), batch)


def read(size=WORDS, **keys):
    pathlib.Path("a.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    keys = keys if "partition" in keys else keys | {"client": "who"}
    return hansa.data.read_jsonl("a.jsonl", Letters(size), **keys)


def train(task, data, experiment=None, **more):
    experiment = {"rounds": 1} | (experiment or {})
    return hansa.train(
        experiment, model=converted(task), data=data, out="out", verbose=False, **more
    )


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", ["text", "token"])
def test_a_classifiers_logits_are_measured_and_predicted(task):
    random = np.random.default_rng(0)
    ids = random.integers(WORDS, size=(40, 5))
    x = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    y = ids[:, 0] % 2 if task == "text" else np.where(ids > 20, -100, ids % 2)
    own = x | {"labels": y}
    steps = {"client_optimizer": {"learning_rate": 5.0}}
    result = train(
        task, {"a": own}, {"train": steps, "evaluate": {"metrics": ["recall"]}}, test=own
    )
    result.assign_weights_to(network := Network(task))
    classes = network(**{k: torch.tensor(v) for k, v in x.items()})["logits"].argmax(-1).numpy()
    kinds = [1] if task == "text" else np.union1d(y[y >= 0], classes[y >= 0])
    recalls = [(classes[y == kind] == kind).sum() / max((y == kind).sum(), 1) for kind in kinds]
    assert 0 < np.mean(recalls) < 1
    assert result.metrics["test_recall"][-1] == pytest.approx(np.mean(recalls))
    np.savez("new.npz", **x)
    rows = csv.DictReader(command("predict", "out", "--data", "new.npz").splitlines())
    found = [[int(v) for k, v in row.items() if k.startswith("prediction")] for row in rows]
    np.testing.assert_array_equal(found, classes.reshape(40, -1))


def test_a_language_models_logits_are_not_held_against_unshifted_labels():
    with pytest.raises(ValueError, match=r"no single tensor .* from_torch_module's metrics="):
        train("next", read(), {"evaluate": {"metrics": ["f1"]}})
    x = {"input_ids": np.array([[1, 2]]), "attention_mask": np.array([[1, 1]])}
    train("next", {"a": x | {"labels": x["input_ids"]}})
    np.savez("new.npz", **x)
    assert "load the run's weights" in command("predict", "out", "--data", "new.npz", fails=True)


def test_a_model_that_cannot_predict_takes_a_precision():
    exact, rounded = (
        train("next", read(), {"train": {"precision": precision}}).metrics["test_loss"][-1]
        for precision in ("float32", "bfloat16")
    )
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=1e-2)


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("token", {}, "would find the answers in its input"),
        ("text", {}, "name its field in read_jsonl's label="),
        ("next", {"label": "label"}, "leave read_jsonl's label= out"),
    ],
)
def test_texts_for_another_task_are_refused(task, keys, message):
    with pytest.raises(ValueError, match=message):
        train(task, read(**keys))


def test_a_tokenizer_of_another_size_gets_a_warning(capfd):
    train("next", read(WORDS - 1))
    assert "tokenizer" not in capfd.readouterr().err
    train("next", read(9))
    assert "tokenizer has 9 tokens, but the model's embedding has 26" in capfd.readouterr().err


def test_a_private_run_shows_nothing_of_the_texts_by_default():
    dealt = {"partition": {"kind": "iid", "clients": 2}}
    for keys in ({}, dealt):
        with pytest.raises(ValueError, match="read them with test_fraction=0"):
            train("next", read(**keys), PRIVATE)
    with pytest.raises(ValueError, match="read them with test_fraction=0"):
        grid = {"privacy.clip_norm": [1.0]}
        hansa.sweep({"rounds": 1}, grid=grid, model=converted("next"), data=read(**dealt))
    with pytest.raises(ValueError, match="list them in read_jsonl's classes="):
        train("text", read(label="label", test_fraction=0), PRIVATE)
    asked = read(label="label", classes=["x", "y"], test_fraction=0.2, **dealt)
    assert np.isfinite(train("text", asked, PRIVATE).metrics["test_loss"][-1])


def test_clients_without_a_label_are_named_unless_the_run_is_private(capfd):
    data = read(test_fraction=0).train
    masked = [each | {"labels": np.full_like(each["labels"], -100)} for each in data["0"]]
    data |= {"1": [*masked, *data["1"]], "mute": masked}
    train("next", data)
    told = capfd.readouterr().err
    assert "1 of 3 training clients have no label but the ignored -100" in told
    assert '"mute"' in told
    train("next", data, PRIVATE)
    assert "no label" not in capfd.readouterr().err


def test_untrained_local_tensors_are_not_given_in_silence(capfd):
    result = train("next", read(), {"train": {"local": ["head.*"]}})
    result.assign_weights_to(Network("next"), client=0)
    assert "untrained" not in capfd.readouterr().err
    result.assign_weights_to(Network("next"))
    assert "tensors of train.local are untrained" in capfd.readouterr().err
