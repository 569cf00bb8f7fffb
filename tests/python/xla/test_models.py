"""Models from each front end, on clients of unequal sizes."""

import os
import pathlib

import numpy as np
import pytest

from hansa.learning import models
from tests.python.xla.beside_native import compare, experiment, noise, numbers, population

SHARED = pathlib.Path(os.environ.get("HANSA_SHARED", "../shared"), "experiments").absolute()
IMAGES = population(noise(8, 8, 3), numbers(4))
TEXT = population(numbers(11, 6), numbers(11, 6))


def layer(kind, **keys):
    return {"kind": kind, **keys}


def conv(filters, size=3, **keys):
    return layer("conv2d", filters=filters, kernel_size=size, padding="same", **keys)


RELU = layer("activation", activation="relu")
NORM = layer("batch_norm")
EMBEDDING = layer("embedding", input_dim=11, output_dim=8)
# The first three are the benchmarks' experiments, at a small size.
STACKS = {
    "cohort": (IMAGES, [layer("flatten")]),
    "mlp": (IMAGES, [layer("flatten"), *[layer("dense", units=20, activation="relu")] * 2]),
    "cnn": (IMAGES, [*[conv(4, 5, activation="relu"), layer("max_pool2d")] * 2, layer("flatten")]),
    "resnet": (
        IMAGES,
        [
            *(conv(4, use_bias=False), NORM, RELU),
            layer(
                "residual",
                layers=[conv(8, strides=2), NORM, RELU, conv(8), NORM],
                shortcut=[conv(8, 1, strides=2), layer("group_norm", groups=2)],
            ),
            *(RELU, layer("depthwise_conv2d", kernel_size=3), layer("global_average_pool2d")),
        ],
    ),
    "dropout": (IMAGES, [layer("flatten"), layer("dropout", rate=0.5)]),
    "lstm": (TEXT, [EMBEDDING, layer("lstm", units=8, return_sequences=True)]),
    "gru": (TEXT, [EMBEDDING, layer("gru", units=8, return_sequences=True)]),
    "transformer": (
        TEXT,
        [
            EMBEDDING,
            layer(
                "residual",
                layers=[
                    layer("layer_norm"),
                    layer("attention", num_heads=2, key_dim=4, use_causal_mask=True),
                    layer("dropout", rate=0.2),
                ],
            ),
            layer("dense", units=16, activation="relu"),
        ],
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_built_in_layers(name, capfd):
    objects, stack = STACKS[name]
    head = layer("dense", units=4 if objects is IMAGES else 11)
    compare(capfd, experiment() | {"model": {"layers": [*stack, head]}}, **objects)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference material")
@pytest.mark.parametrize(("name", "clients"), [("cohort", 1000), ("mlp", 10), ("cnn", 2)])
def test_the_shared_experiments(name, clients, capfd):
    # Few steps, since a ReLU that rounding tips over changes all that follows.
    partition = {"kind": "dirichlet", "clients": 3000, "alpha": 0.5}
    changes = {"rounds": 2, "train.clients_per_round": clients, "data.partition": partition}
    changes["evaluate.every"] = 0 if name == "cnn" else 2
    compare(capfd, SHARED / f"{name}.toml", changes, group_size=None, verbose=False)


@pytest.mark.parametrize("shape", [(8, 6, 3), (3, 8, 6)])
def test_crops_and_flips_are_the_same(shape, capfd):
    run = experiment(augment={"crop": 2, "flip": True})
    run["model"] = {"layers": [layer("flatten"), layer("dense", units=4)]}
    compare(capfd, run, **population(noise(*shape), numbers(4)))


def torch_module(name):
    nn = pytest.importorskip("torch.nn")

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.LSTM(8, 8, batch_first=True)

        def forward(self, x):
            return self.cell(x)[0]

    if name == "convolutional":
        features = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.3), nn.Linear(36, 4))
    middle = (
        Recurrent() if name == "lstm" else nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    )
    return nn.Sequential(nn.Embedding(11, 8), middle, nn.Flatten(), nn.Linear(48, 4))


@pytest.mark.parametrize("name", ["convolutional", "lstm", "transformer"])
def test_pytorch(name, capfd):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    objects = population(noise(3, 8, 8) if name == "convolutional" else numbers(11, 6), numbers(4))
    x, y = objects["test"]
    example = x, y.astype(np.int64)
    model = models.from_torch_module(torch_module(name), example, torch.nn.CrossEntropyLoss())
    compare(capfd, experiment(), model=model, **objects)


def test_pytorch_on_sequences_of_any_length(capfd):
    torch, hub = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "vocab_size": 11}
    config = hub.LlamaConfig(num_attention_heads=2, num_key_value_heads=1, **sizes)
    ids = torch.ones(2, 5, dtype=torch.int64)
    example = {"input_ids": ids, "attention_mask": ids, "labels": ids}
    model = models.from_torch_module(hub.LlamaForCausalLM(config), example)
    random = np.random.default_rng(0)

    def text():
        tokens = random.integers(11, size=random.integers(2, 14)).tolist()
        return {"input_ids": tokens, "attention_mask": [1] * len(tokens), "labels": tokens}

    data = {f"c{size}": [text() for _ in range(size)] for size in (3, 8, 11)}
    compare(capfd, experiment(2), model=model, data=data, verbose=False)


@pytest.mark.parametrize("name", ["convolutional", "lstm"])
@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_keras(library, name, capfd):
    tf = pytest.importorskip("tensorflow")
    keras = pytest.importorskip(library)
    layers = keras.layers
    keras.utils.set_random_seed(0)
    if name == "convolutional":
        objects = IMAGES
        stack = [layers.Conv2D(4, 3, use_bias=False), layers.BatchNormalization(), layers.ReLU()]
        stack += [layers.MaxPool2D(), layers.Flatten(), layers.Dropout(0.3)]
    else:
        objects = population(numbers(11, 6), numbers(4))
        stack = [layers.Embedding(11, 8, mask_zero=True), layers.LSTM(8)]
    x = objects["test"][0]
    first = keras.Input(x.shape[1:], dtype=x.dtype.name)
    network = keras.Sequential([first, *stack, layers.Dense(4, "softmax")])
    spec = [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in objects["test"]]

    def model():
        loss = keras.losses.SparseCategoricalCrossentropy()
        metrics = [keras.metrics.SparseCategoricalAccuracy()]
        return models.from_keras_model(network, loss, tuple(spec), metrics=metrics)

    compare(capfd, experiment(), model=model, **objects)
