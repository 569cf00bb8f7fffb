"""Runs on sequences of different lengths, and the limits that a model sets them."""

import concurrent.futures
import copy
import functools
import json
import os
import pathlib
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import hansa
from hansa.learning import models
from tests.python.run.commands import ROOT, command, model_bytes, needs_sites
from tests.python.torch.test_deployment import LOCAL, MPIRUN

WORDS, POSITIONS = 11, 20
SGD = {"kind": "sgd", "learning_rate": 0.5}
EXPERIMENT = {"rounds": 1, "train": {"batch_size": 8, "client_optimizer": SGD}}


class Tagger(nn.Module):
    """Each position sees the mean of all. With `hides`, its mask marks the padding."""

    def __init__(self, hides=False):
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, 4), nn.Embedding(POSITIONS, 4)
        self.head, self.hides = nn.Linear(4, 3), hides
        nn.init.zeros_(self.head.weight)

    def forward(self, input_ids, attention_mask=None, labels=None):
        x = self.words(input_ids) + self.positions(torch.arange(input_ids.size(1)))
        seen = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        seen = (1 - seen if self.hides else seen)[..., None]
        logits = self.head(x + (x * seen).sum(1, True) / seen.sum(1, True))
        return functional.cross_entropy(logits.transpose(1, 2), labels)


def examples(*lengths, seed=0):
    random = np.random.default_rng(seed)
    return [
        {
            "input_ids": random.integers(WORDS, size=n).tolist(),
            "attention_mask": [1] * n,
            "labels": random.integers(3, size=n).tolist(),
        }
        for n in lengths
    ]


def collated(own):
    fill = {"input_ids": 0, "attention_mask": 0, "labels": -100}
    pad = functools.partial(nn.utils.rnn.pad_sequence, batch_first=True)
    return {
        key: pad([torch.tensor(each[key]) for each in own], padding_value=fill[key])
        for key in own[0]
    }


def clients():
    return {"a": examples(3, 9, 1), "b": examples(18, 5, seed=1)}


@functools.cache
def converted():
    torch.manual_seed(0)
    module = Tagger()
    return module, models.from_torch_module(module, collated(examples(6, 4)))


def train(data, out="out", model=None, experiment=EXPERIMENT, **more):
    model = model or converted()[1]
    return hansa.train(experiment, model=model, data=data, out=out, verbose=False, **more)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_round_and_its_test_are_those_of_pytorch():
    data, test = clients(), examples(2, 20, 7, seed=2)
    result = train(data, test=test)
    expected = copy.deepcopy(converted()[0])
    losses = [len(own) / 5 * expected(**collated(own)) for own in data.values()]
    sum(losses).backward()
    torch.optim.SGD(expected.parameters(), 0.5).step()
    for name, weight in expected.state_dict().items():
        np.testing.assert_allclose(result.weights[name], weight, atol=1e-6)
    loss = expected(**collated(test)).item()
    assert result.metrics["test_loss"][-1] == pytest.approx(loss, rel=1e-5)


def test_every_form_of_the_examples_gives_the_same_model():
    class Own(torch.utils.data.Dataset):
        def __init__(self, own):
            self.own = own

        def __len__(self):
            return len(self.own)

        def __getitem__(self, index):
            return {key: torch.tensor(part) for key, part in self.own[index].items()}

    forms = [
        Own,
        lambda own: {key: [each[key] for each in own] for key in own[0]},
        lambda own: [each | {"text": "unused"} for each in own],
    ]
    expected = train(clients(), "lists").weights
    for index, form in enumerate(forms):
        train({client: form(own) for client, own in clients().items()}, f"form{index}")
        assert model_bytes(f"form{index}") == model_bytes("lists")
    # Those that come padded keep their widths, which changes the order of sums.
    padded = train({client: collated(own) for client, own in clients().items()})
    for name, weight in padded.weights.items():
        np.testing.assert_allclose(weight, expected[name], atol=1e-6)


def test_the_command_line_resumes_and_evaluates():
    test = {"c": examples(4, 11, seed=3)}
    whole = train(clients(), "whole", experiment=EXPERIMENT | {"rounds": 3}, test=test)
    train(clients(), "part", test=test, save_data="examples.data")
    command("train", "part", "--resume", "--set", "rounds=3")
    assert model_bytes("part") == model_bytes("whole")
    arrays = {key: tensor.numpy() for key, tensor in collated(test["c"]).items()}
    np.savez("new.npz", y=arrays.pop("labels"), **arrays)
    measured = json.loads(command("evaluate", "part", "--data", "new.npz", "--json"))
    assert measured["test_loss"] == pytest.approx(whole.metrics["test_loss"][-1], rel=1e-5)


FAULTS = [
    ({"input_ids": [1, WORDS, 2]}, "input_ids: example 1: the id 11 is out of range.* 0 to 10"),
    ({"input_ids": [1, -1, 2]}, "input_ids: example 1: the id -1 is out of range"),
    ({"input_ids": [1, 1.5, 2]}, "input_ids: example 1: expected numbers that int64 can hold"),
    ({"labels": [0, -100, 3]}, "y: example 1: the label 3 is out of range.* ignores -100"),
    ({"labels": [0, 1]}, "y: example 1: it has the length 2, but x.input_ids has 3"),
    ({"attention_mask": [1]}, "attention_mask: example 1: it has the length 1"),
    (examples(21)[0], "example 1: the sequence has 21 tokens, which is past .* limit of 20"),
    (examples(0)[0], "example 1: the sequence is empty"),
]


@pytest.mark.parametrize(("change", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_bad_example_is_refused_before_training(change, message):
    bad = examples(5, 3)
    bad[1] |= change
    with pytest.raises(ValueError, match=f'data: client "z": .*{message}'):
        train(clients() | {"z": bad})
    with pytest.raises(ValueError, match=f"test: .*{message}"):
        train(clients(), test=bad)
    assert not pathlib.Path("out").exists()


def test_examples_of_one_length_and_files_are_checked_too():
    arrays = {key: tensor.numpy() for key, tensor in collated(examples(6, 6)).items()}
    arrays["input_ids"][1, 2] = 97
    with pytest.raises(ValueError, match=r'client "a": .*example 1: the id 97 is out of range'):
        train({"a": arrays})
    private = EXPERIMENT | {"privacy": {"clip_norm": 1.0, "noise_multiplier": 1.0, "delta": 1e-5}}
    with pytest.raises(ValueError, match="the id <private> is out of range"):
        train({"a": arrays}, experiment=private)
    np.savez("all.npz", y=arrays.pop("labels"), client=[5, 6], **arrays)
    with pytest.raises(ValueError, match=r'client "6": all.npz.*example 1: the id 97'):
        train(None, experiment=EXPERIMENT | {"data": {"format": "npz", "path": "all.npz"}})


def test_a_table_of_positions_that_is_sliced_sets_the_limit():
    class Sliced(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.positions = nn.Embedding(WORDS, 3), nn.Parameter(torch.randn(13, 3))

        def forward(self, ids):
            return (self.words(ids) + self.positions[: ids.size(1)]).transpose(1, 2)

    batch = (torch.zeros(2, 6, dtype=torch.int64),) * 2
    model = models.from_torch_module(Sliced(), batch, nn.CrossEntropyLoss())
    fitting, long = [[1] * 13, [2] * 2], [[2] * 2, [1] * 14]
    assert np.isfinite(train({"a": (fitting, fitting)}, model=model).metrics["train_loss"][-1])
    with pytest.raises(ValueError, match=r"example 1: the sequence has 14 tokens.* limit of 13"):
        train({"a": (long, long)}, model=model)


def test_padding_that_the_model_would_see_is_refused():
    def unmasked(own):
        return [{key: each[key] for key in ("input_ids", "labels")} for each in own]

    model = models.from_torch_module(Tagger(), collated(unmasked(examples(6, 6))))
    with pytest.raises(
        ValueError, match=r'"a": x: example 1: .* but the model would attend to padding'
    ):
        train({"a": unmasked(examples(3, 9))}, model=model)
    assert train({"a": unmasked(examples(9, 9))}, model=model).weights["head.weight"].any()


def test_padding_that_the_model_would_learn_from_is_refused():
    def loss(output, y):
        return functional.mse_loss(output[..., 0], y)

    batch = torch.zeros(2, 6, dtype=torch.int64), torch.zeros(2, 6)
    model = models.from_torch_module(nn.Embedding(WORDS, 1), batch, loss)
    with pytest.raises(ValueError, match="attend to padding, or learn from it"):
        train({"a": ([[1, 2], [1, 2, 3]], [[0.5, 1], [0.5, 1, 2]])}, model=model)


def test_the_rounding_of_bfloat16_does_not_hide_padding():
    module = nn.Sequential(nn.Embedding(WORDS, 1), nn.Flatten()).bfloat16()
    nn.init.normal_(module[0].weight, std=0.02)
    batch = torch.zeros(2, 6, dtype=torch.int64), torch.zeros(2, 6, dtype=torch.bfloat16)
    model = models.from_torch_module(module, batch, functional.binary_cross_entropy_with_logits)
    with pytest.raises(ValueError, match="attend to padding, or learn from it"):
        train({"a": ([[1, 2], [1, 2, 3]], [[0.0, 1], [1.0, 0, 1]])}, model=model)
    model = models.from_torch_module(Tagger().bfloat16(), collated(examples(6, 4)))
    assert np.isfinite(train(clients(), model=model).metrics["train_loss"][-1])


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_term_that_only_training_has_is_tried_too(is_masked):
    class Penalized(Tagger):
        def forward(self, input_ids, attention_mask, labels):
            loss = super().forward(input_ids, attention_mask, labels)
            sizes = functional.dropout(self.words(input_ids), 0.5, self.training).square().sum(2)
            counted = attention_mask if is_masked else 1
            return loss + (sizes * counted).sum(1).mean() if self.training else loss

    model = models.from_torch_module(Penalized(), collated(examples(6, 4)))
    if is_masked:
        assert np.isfinite(train(clients(), model=model).metrics["train_loss"][-1])
    else:
        with pytest.raises(ValueError, match="attend to padding, or learn from it"):
            train(clients(), model=model)


def test_a_metric_that_would_count_padding_is_refused():
    def with_metric(metric):
        module = nn.Embedding(WORDS, 3)
        batch = (torch.zeros(2, 6, dtype=torch.int64),) * 2
        loss = lambda output, y: functional.cross_entropy(output.mT, y)  # noqa: E731
        return models.from_torch_module(module, batch, loss, metrics={"misses": metric})

    data = {"a": ([[1, 2], [1, 2, 3]], [[0, 1], [2, 1, 0]])}
    with pytest.raises(ValueError, match="the metric 'misses' would count padding"):
        train(data, model=with_metric(lambda output, y: (output.argmax(2) != y).sum(1)))
    masked = with_metric(lambda output, y: ((output.argmax(2) != y) & (y >= 0)).sum(1))
    assert train(data, model=masked).metrics["train_misses"][-1] <= 2.5


def test_a_mask_may_mark_the_padding():
    module = Tagger(hides=True)
    module.load_state_dict(converted()[0].state_dict())
    model = models.from_torch_module(module, collated(examples(6, 4)))
    data = {
        client: [each | {"attention_mask": [0] * len(each["labels"])} for each in own]
        for client, own in clients().items()
    }
    expected = train(clients()).weights
    for name, weight in train(data, "hidden", model).weights.items():
        np.testing.assert_allclose(weight, expected[name], atol=1e-6)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_ranks_give_the_bytes_of_one_process():
    subprocess.run(
        [*f"{MPIRUN} {LOCAL} -n 2".split(), sys.executable, __file__],
        env=os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT}"},
        stdin=subprocess.DEVNULL,
        timeout=200,
        check=True,
    )
    train(clients())
    assert model_bytes("shared") == model_bytes("out")


def serve(data, **sites):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with concurrent.futures.ThreadPoolExecutor(len(data)) as pool:
        for name, own in data.items():
            file = pathlib.Path(f"{name}.toml")
            file.write_text(
                f'name = "{name}"\ninsecure = true\nfolder = "{name}"\npatience = 20\n'
                'policy = { results = "any", programs = "any" }\n'
            )
            pool.submit(hansa.join, address, file, data=own, threads=1, verbose=False)
        experiment = EXPERIMENT | {"sites": {"names": list(data), "patience": 30, **sites}}
        hansa.serve(experiment, model=converted()[1], listen=address, insecure=True, out="served")


@needs_sites
def test_sites_give_the_simulations_model_and_decline_bad_data(capfd):
    bad = examples(5, 3)
    bad[1]["input_ids"][0] = 4242
    serve(clients() | {"z": bad}, minimum=2)
    train(clients())
    assert model_bytes("served") == model_bytes("out")
    told = "".join(capfd.readouterr())
    assert "its data has an id out of range in x.input_ids: the model takes 0 to 10" in told
    assert "4242" not in told
    assert "example 1: the id 4242 is out of range" in pathlib.Path("z/audit.jsonl").read_text()


def test_a_site_may_not_number_classes_for_itself():
    pathlib.Path("own.jsonl").write_text('{"text": "a", "label": "up"}')
    texts = hansa.data.read_jsonl("own.jsonl", lambda text, **_: {"input_ids": [1]}, label="label")
    with pytest.raises(ValueError, match="all sites must number the classes alike"):
        hansa.join("127.0.0.1:1", "site.toml", data=texts)


if __name__ == "__main__":
    hansa.ranks.share()
    train(clients(), "shared")
