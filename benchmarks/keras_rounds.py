"""Times the experiments' rounds with Keras models and with the built-in ones, in turns."""

import importlib
import statistics
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

import hansa
from benchmarks.idx import read_idx
from benchmarks.runs import argument_parser, print_header, print_row
from hansa import _values
from hansa.learning import algorithms, layers, models, optimizers

EXPERIMENTS = ["cohort", "mlp", "cnn"]
KERAS_CLASSES = {
    "conv2d": "Conv2D",
    "dense": "Dense",
    "flatten": "Flatten",
    "max_pool2d": "MaxPool2D",
}
BATCH = hansa.to_type({"x": (np.float32, [None, 28, 28, 1]), "y": (np.int32, [None])})
MOST_SLOWDOWN = 1.2

Table = dict[str, Any]


def settings_of(layer: Table) -> Table:
    return {key: value for key, value in layer.items() if key != "kind"}


def built_in_model(stack: list[Table]) -> Any:
    made = [getattr(layers, layer["kind"])(**settings_of(layer)) for layer in stack]
    return models.sequential_model(made, BATCH)


def keras_model(keras: Any, stack: list[Table]) -> Any:
    """As people write one: it ends in a softmax, and measures its accuracy."""
    made = [getattr(keras.layers, KERAS_CLASSES[x["kind"]])(**settings_of(x)) for x in stack]
    softmax = keras.layers.Activation("softmax")
    return lambda: models.from_keras_model(
        keras.Sequential([keras.Input((28, 28, 1)), *made, softmax]),
        keras.losses.SparseCategoricalCrossentropy(),
        BATCH,
        metrics=[keras.metrics.SparseCategoricalAccuracy()],
    )


def cohort_of(experiment: Table, folder: Path) -> list[Any]:
    """One round's clients. They are converted beforehand, so that Python hides no difference."""
    mnist, train = folder / experiment["data"]["path"], experiment["train"]
    pixels, labels = read_idx(mnist, "train-images"), read_idx(mnist, "train-labels")
    shares = np.random.default_rng(0).permutation(len(labels))
    shares = shares.reshape(experiment["data"]["partition"]["clients"], -1, train["batch_size"])
    return [
        _values.to_native(
            [
                (pixels[rows, ..., None] / np.float32(255), labels[rows].astype(np.int32))
                for rows in share
            ],
            hansa.SequenceType(BATCH),
        )
        for share in shares[: train["clients_per_round"]]
    ]


def time_rounds(
    forms: dict[str, Any], train: Table, cohort: list[Any], seconds: float
) -> dict[str, list[float]]:
    """Processor time, in which other programs on the machine do not count."""
    client, server = (
        optimizers.build_sgdm(train[f"{side}_optimizer"]["learning_rate"])
        for side in ("client", "server")
    )
    processes = {n: algorithms.build_weighted_fed_avg(m, client, server) for n, m in forms.items()}
    # The first round plans and allocates.
    states = {name: p.next(p.initialize(), cohort[:1]).state for name, p in processes.items()}
    times: dict[str, list[float]] = {name: [] for name in forms}
    while sum(times["built-in"]) < seconds:
        for name, process in processes.items():
            start = time.process_time()
            states[name] = process.next(states[name], cohort).state
            times[name].append(time.process_time() - start)
    return times


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--libraries", nargs="+", default=["keras", "tf_keras"])
    parser.add_argument("--seconds", type=float, default=6, help="of each experiment and form")
    options = parser.parse_args()
    hansa.backends.native.set_execution_context(threads=1, engine="native")

    print_header("Experiment", "Library", "Built-in (ms)", "Keras (ms)", "Median ratio")
    ratios = []
    for name in options.only:
        file = options.experiments / f"{name}.toml"
        experiment = tomllib.loads(file.read_text(encoding="utf-8"))
        stack = experiment["model"]["layers"]
        forms = {"built-in": built_in_model(stack)}
        forms |= {x: keras_model(importlib.import_module(x), stack) for x in options.libraries}
        cohort = cohort_of(experiment, options.experiments)
        times = time_rounds(forms, experiment["train"], cohort, options.seconds)
        for library in options.libraries:
            pair = times["built-in"], times[library]
            ratios.append(statistics.median(b / a for a, b in zip(*pair, strict=True)))
            medians = (f"{statistics.median(side) * 1e3:,.1f}" for side in pair)
            print_row(name, library, *medians, f"{ratios[-1]:.2f}")
    if max(ratios) > MOST_SLOWDOWN:
        sys.exit(f"a Keras form takes more than {MOST_SLOWDOWN} times as long")


if __name__ == "__main__":
    main()
