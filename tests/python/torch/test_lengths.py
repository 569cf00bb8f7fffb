"""Batches whose tokens or images differ in size need one conversion."""

import collections
import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as fn

import hansa
from hansa.learning import algorithms, models
from tests.python.run.commands import command
from tests.python.torch.beside_torch import check, train
from tests.python.torch.test_operators import Then

LIMIT = 12


class Tagger(nn.Module):
    """It gives [batch, classes, tokens]."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 8)
        self.places = nn.Parameter(torch.randn(LIMIT, 8))
        self.head = nn.Linear(8, 3)

    def forward(self, ids):
        x = self.table(ids) + self.places[: ids.size(1)]
        heads = x.unflatten(2, (2, 4)).transpose(1, 2)
        mixed = fn.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return self.head(x + mixed.transpose(1, 2).flatten(2)).transpose(1, 2)


class Reader(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.table, self.cell = nn.Embedding(9, 4), cell(4, 3, batch_first=True)

    def forward(self, ids):
        return self.cell(self.table(ids))[0][:, -1]


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 3)

    def forward(self, input_ids, mask, labels=None):
        logits = (self.table(input_ids) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return {"logits": logits} | (
            {} if labels is None else {"loss": fn.cross_entropy(logits, labels)}
        )


def ids(*shape, below=9):
    return torch.randint(below, shape)


def tagged(*shapes):
    return [(ids(*shape), ids(*shape, below=3)) for shape in shapes]


def collated(*shapes):
    return [
        collections.UserDict(labels=ids(n, below=3), input_ids=ids(n, t), mask=torch.rand(n, t))
        for n, t in shapes
    ]


def assert_trains_alike(model, module, batches, loss_of):
    ours, theirs = copy.deepcopy(module), copy.deepcopy(module)
    train(model, batches, 0.1)[0].assign_weights_to(ours)
    optimizer = torch.optim.SGD(theirs.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        loss_of(theirs, batch).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def right(logits, labels):
    return (logits.argmax(1) == labels).float().mean()


@pytest.fixture(scope="module")
def tagger():
    module = Tagger()
    return module, models.from_torch_module(
        module, tagged((4, LIMIT))[0], fn.cross_entropy, ["f1", right]
    )


def test_tokens_vary_without_being_asked_for(tagger):
    module, model = tagger
    assert str(model.input_spec) == "<x=int64[?,?],y=int64[?,?]>"
    batches = tagged((4, 6), (1, LIMIT), (3, 2), (2, 8))
    assert_trains_alike(model, module, batches, lambda m, b: fn.cross_entropy(m(b[0]), b[1]))


def test_the_loss_and_a_metric_are_those_of_all_tokens(tagger):
    module, model = tagger
    batches = tagged((4, 2), (1, LIMIT), (3, 5))
    measured = algorithms.build_evaluation(model)(train(model, batches, 0.0)[0], [batches])
    logits = torch.cat([module(x).transpose(1, 2).flatten(0, 1) for x, _ in batches])
    labels, found = torch.cat([y.flatten() for _, y in batches]), logits.argmax(1)
    each = [
        2 * ((found == k) & (labels == k)).sum() / ((found == k).sum() + (labels == k).sum())
        for k in range(3)
    ]
    assert measured["loss"] == pytest.approx(fn.cross_entropy(logits, labels).item(), rel=1e-5)
    assert measured["right"] == pytest.approx(right(logits, labels).item(), rel=1e-5)
    assert measured["f1"] == pytest.approx(np.mean(each), rel=1e-5)


@pytest.mark.parametrize(
    ("batch", "text"),
    [
        (tagged((2, LIMIT + 1))[0], "with n <= 12, but n, which is axis 1 of x, is 13"),
        ((ids(2, 5), ids(2, 4, below=3)), "axis 1 of y has the length 4 but the module needs 5"),
    ],
)
def test_a_length_that_the_module_does_not_take_is_named(tagger, batch, text):
    with pytest.raises(hansa.ExecutionError, match=text):
        train(tagger[1], [batch], 0.1)


def test_lengths_that_must_be_equal_do_not_broadcast():
    batch = collated((2, 3))[0]
    model = models.from_torch_module(Masked(), batch)
    with pytest.raises(hansa.ExecutionError, match=r"1 of x\.mask has the length 1 but .* needs 3"):
        train(model, [batch | {"mask": torch.ones(2, 1)}], 0.1)


def test_a_branch_on_the_length_holds_only_on_the_examples_side():
    class Branching(Reader):
        def forward(self, ids):
            return self.table(ids).mean(1) * (2 if ids.size(1) > 5 else 1)

    batches = [(ids(3, length), ids(3, below=3)) for length in (7, 6, 5)]
    model = check(Branching(nn.RNN), batches[:2], fn.cross_entropy)
    with pytest.raises(hansa.ExecutionError, match="n > 5"):
        train(model, batches[2:], 0.1)


def overwrite_end(x):
    x = x.clone()
    x[:, -3:] = 1
    return x.sum(1)


def test_an_axis_that_shrinks_to_one_is_squeezed():
    def pooled(x, table):
        return fn.avg_pool1d(table(x).mT, 5, 1).squeeze(2).softmax(-1).flatten(1)

    check(Then(pooled, nn.Embedding(9, 3)), [(ids(3, 5), ids(3, below=3))], fn.cross_entropy)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(
            lambda x, other: overwrite_end(x),
            marks=pytest.mark.skipif(
                torch.__version__ < "2.12", reason="its export fixes the length"
            ),
        ),
        lambda x, other: x.squeeze(1).softmax(1).mean(1),
        lambda x, other: (
            fn.conv1d(x.mT, torch.ones(3, 3, 1)).mean(2) + (9 if x.size(1) == 1 else 0)
        ),
        lambda x, other: x.mean(1) + (9 if other.size(1) > 2 else 0),
    ],
)
def test_a_length_of_one_does_not_take_another_lengths_way(function):
    class Module(nn.Embedding):
        def forward(self, first, other):
            return function(super().forward(first), other)

    example, short = (((ids(3, n), ids(3, n)), ids(3, below=3)) for n in (5, 1))
    with pytest.raises(hansa.ExecutionError, match="the module takes lengths with"):
        train(models.from_torch_module(Module(9, 3), example, fn.cross_entropy), [short], 0.1)


def test_columns_and_totals_by_position_keep_the_examples_length():
    batch = ids(4, 2), torch.randn(4, 2)
    columns = Then(lambda x, table: table(x[:, 0]) * table(x[:, 1]), nn.Embedding(9, 2))
    assert models.from_torch_module(columns, batch, fn.mse_loss).input_spec[0].shape == (None, 2)
    model = models.from_torch_module(
        nn.Embedding(9, 1), batch, lambda o, y: ((o[..., 0] * y).sum(0) / y.sum(0)).mean()
    )
    assert model.input_spec[0].shape == (None, 2)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_gated_layer_reads_any_length(layer):
    batches = [(ids(n, length), ids(n, below=3)) for n, length in ((4, 13), (2, 3), (1, 7))]
    check(Reader(layer), batches, fn.cross_entropy)


def test_a_length_stays_fixed_where_it_must_and_asking_tells_why():
    batch = ids(4, 5), ids(4, below=3)
    assert check(Reader(nn.RNN), [batch], fn.cross_entropy).input_spec[0].shape == (None, 5)
    with pytest.raises(ValueError, match=r"module\.cell.*length of the sequence must be fixed"):
        models.from_torch_module(Reader(nn.RNN), batch, fn.cross_entropy, variable_axes=[1])
    flat = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(10, 3))
    assert models.from_torch_module(flat, batch, fn.cross_entropy).input_spec[0].shape == (None, 5)
    with pytest.raises(ValueError, match=r"axis 1 of x, but .* only where that has the length 5"):
        models.from_torch_module(flat, batch, fn.cross_entropy, variable_axes={"x": [1]})


@pytest.mark.parametrize(
    ("axes", "error", "text"),
    [
        ({"pixels": [2]}, ValueError, r"names 'pixels', but the batch has \['x', 'y'\]"),
        ([3], ValueError, r"axis 3 of x, .* its shape is \[4, 1, 6\]"),
        ([1], ValueError, "needs a length above 1"),
        ("width", TypeError, "a list of axes"),
    ],
)
def test_bad_variable_axes(axes, error, text):
    batch = torch.ones(4, 1, 6), torch.ones(4, 1, 6)
    with pytest.raises(error, match=text):
        models.from_torch_module(nn.Conv1d(1, 1, 1), batch, fn.mse_loss, variable_axes=axes)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.low = nn.Conv2d(2, 4, 3, padding=1), nn.Conv2d(4, 4, 3, 2, 1)
        self.up, self.norm = nn.ConvTranspose2d(4, 4, 3, 2, 1, 1), nn.BatchNorm2d(4)

    def forward(self, x):
        x = self.norm(self.first(x)).tanh()
        low = fn.avg_pool2d(self.up(self.low(fn.max_pool2d(x, 3, 1, 1))), 2)
        size = x.shape[2:]
        return (
            fn.interpolate(low, size, mode="bilinear")
            + fn.interpolate(low, size, mode="bilinear", align_corners=True)
            + fn.interpolate(low, size, mode="nearest")
            + x * fn.adaptive_max_pool2d(x, 1)
        )


def test_images_vary_when_asked():
    shapes = (3, 8, 10), (1, 7, 13), (2, 11, 6)
    batches = [(torch.randn(n, 2, h, w), ids(n, h, w, below=4)) for n, h, w in shapes]
    module = Segmenter()
    model = models.from_torch_module(module, batches[0], fn.cross_entropy, variable_axes=(2, 3))
    assert str(model.input_spec) == "<x=float32[?,2,?,?],y=int64[?,?,?]>"
    assert_trains_alike(model, module, batches, lambda m, b: fn.cross_entropy(m(b[0]), b[1]))


def test_a_collators_batch_with_the_modules_own_loss():
    module, batches = Masked(), collated((4, 6), (2, 9), (1, 3))
    model = models.from_torch_module(module, batches[0])
    assert_trains_alike(model, module, batches, lambda m, b: m(**b)["loss"])
    pairs = [(collections.UserDict(b), b.pop("labels")) for b in batches]
    for x, _ in pairs:
        del x["labels"]
    model = models.from_torch_module(
        module, pairs[0], lambda o, y: fn.cross_entropy(o["logits"], y)
    )
    assert_trains_alike(model, module, pairs, lambda m, b: m(**b[0], labels=b[1])["loss"])


def test_a_dict_of_an_image_and_a_label_in_a_dataset():
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return {"label": index % 3, "img": torch.arange(5.0).roll(index)}

    module, batches = nn.Linear(5, 3), list(torch.utils.data.DataLoader(Rows(), 4))
    model = models.from_torch_module(module, batches[0], fn.cross_entropy)
    assert_trains_alike(
        model, module, batches, lambda m, b: fn.cross_entropy(m(b["img"]), b["label"])
    )
    np.testing.assert_equal(*(train(model, x, 0.1)[0].trainable for x in (Rows(), batches)))


@pytest.mark.parametrize(
    ("module", "batch", "text"),
    [
        (nn.Linear(2, 2), {"clean": torch.ones(2, 2), "noisy": torch.ones(2, 2)}, "do not tell"),
        (nn.Linear(2, 2), {"img": torch.ones(2, 2), "label": ids(2)}, "takes no label"),
        (Masked(), {**collated((2, 3))[0], "text": ["a", "b"]}, r"x\.text\[0\] is of type str"),
    ],
)
def test_a_dict_that_is_no_batch_of_the_modules(module, batch, text):
    with pytest.raises(TypeError, match=text):
        models.from_torch_module(module, batch)


def test_a_run_takes_flat_dicts_of_another_length(tmp_path):
    module, (example, first, second, test) = Masked(), collated((2, 3), (6, 5), (4, 5), (7, 5))
    result = hansa.train(
        {"rounds": 2},
        model=models.from_torch_module(module, example),
        data={"a": first, "b": second},
        test=test,
        out=tmp_path / "run",
    )
    result.assign_weights_to(module)
    assert result.metrics["test_loss"][-1] == pytest.approx(module(**test)["loss"].item(), 1e-5)


def test_a_run_finds_the_classes_among_axes_that_vary(tagger, tmp_path):
    module, (data, (x, y)) = copy.deepcopy(tagger[0]), tagged((8, 5), (20, 5))
    result = hansa.train(
        {"rounds": 1, "evaluate": {"metrics": ["recall"]}},
        model=tagger[1],
        data={"a": (data[0][..., None], data[1])},
        test=(x[..., None], y),
        out=tmp_path / "run",
    )
    result.assign_weights_to(module)
    is_right = module(x).argmax(1) == y
    recall = np.mean([is_right[y == k].float().mean() for k in range(3)])
    assert result.metrics["test_recall"][-1] == pytest.approx(recall)
    np.savez(tmp_path / "new.npz", x=x[..., None].numpy())
    command(
        "predict", tmp_path / "run", "--data", tmp_path / "new.npz", "--out", tmp_path / "tags.csv"
    )
    tags = np.loadtxt(tmp_path / "tags.csv", delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_equal(tags, module(x).argmax(1).numpy())


@pytest.mark.parametrize("nested", [False, True])
def test_a_dict_with_the_usual_keys_is_its_own_batch(nested):
    x, y, w = torch.randn(4, 2), torch.randn(4, 1), torch.rand(4)
    module = Then(lambda x, layer: layer(x), nn.Linear(2, 1))
    batch = {"x": {"x": x} if nested else x, "y": y, "sample_weight": w}
    model = models.from_torch_module(module, batch, lambda o, y, w: (w @ (o - y) ** 2).sum())
    assert_trains_alike(model, module, [batch], lambda m, _: (w @ (m(x) - y) ** 2).sum())
