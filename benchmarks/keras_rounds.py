"""Times the experiments' rounds with Keras models and with the built-in ones, in turns."""

import argparse
import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import hansa
from benchmarks.examples import write_examples
from benchmarks.peers.job import Array, Table, read_examples
from benchmarks.runs import print_header, print_row
from benchmarks.workloads import WORKLOADS
from hansa import _values
from hansa.learning import algorithms, layers, models, optimizers

KERAS_CLASSES = {
    "conv2d": "Conv2D",
    "dense": "Dense",
    "dropout": "Dropout",
    "embedding": "Embedding",
    "flatten": "Flatten",
    "lstm": "LSTM",
    "max_pool2d": "MaxPool2D",
}
NAMES = ["cohort", "mlp", "cnn", "cifar", "lstm"]
MOST_SLOWDOWN = 1.15


def settings_of(layer: Table) -> Table:
    return {key: value for key, value in layer.items() if key != "kind"}


def built_in_model(stack: list[Table], batch: Any) -> Any:
    made = [getattr(layers, layer["kind"])(**settings_of(layer)) for layer in stack]
    return models.sequential_model(made, batch)


def keras_model(keras: Any, stack: list[Table], batch: Any) -> Any:
    """As people write one: it ends in a softmax, and measures its accuracy."""
    made = [getattr(keras.layers, KERAS_CLASSES[x["kind"]])(**settings_of(x)) for x in stack]
    softmax = keras.layers.Activation("softmax")
    example = keras.Input(batch.x.shape[1:], dtype=np.dtype(batch.x.dtype).name)
    return lambda: models.from_keras_model(
        keras.Sequential([example, *made, softmax]),
        keras.losses.SparseCategoricalCrossentropy(),
        batch,
        metrics=[keras.metrics.SparseCategoricalAccuracy()],
    )


def cohort_of(x: Array, y: Array, batch_size: int, batch: Any) -> list[Any]:
    """One round's clients. They are converted beforehand, so that Python hides no difference."""
    cuts = range(batch_size, y.shape[1], batch_size)
    return [
        _values.to_native(
            list(zip(np.split(inputs, cuts), np.split(labels, cuts), strict=True)),
            hansa.SequenceType(batch),
        )
        for inputs, labels in zip(x, y, strict=True)
    ]


def time_rounds(
    forms: dict[str, Any], train: Table, cohort: list[Any], seconds: float
) -> dict[str, list[float]]:
    """Processor time, in which other programs on the machine do not count."""
    client = optimizers.build_sgdm(train["client_optimizer"]["learning_rate"])
    processes = {n: algorithms.build_weighted_fed_avg(m, client) for n, m in forms.items()}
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="it has mnist/ and shakespeare.txt"
    )
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--folder", type=Path, default=Path("build/workloads"), help="for data")
    parser.add_argument("--libraries", nargs="+", default=["keras", "tf_keras"])
    parser.add_argument("--seconds", type=float, default=6, help="of each experiment and form")
    options = parser.parse_args()
    hansa.backends.native.set_execution_context(threads=1, engine="native")

    print_header("Experiment", "Library", "Built-in (ms)", "Keras (ms)", "Median ratio")
    ratios = []
    for name in options.only:
        work = WORKLOADS[name]
        stack, train = work.layers, work.train
        arrays = write_examples(work, options.data, options.folder / "examples")[1]
        x, y = (read_examples(arrays, part)[: work.cohort] for part in "xy")
        batch = hansa.to_type(
            {"x": (x.dtype, [None, *x.shape[2:]]), "y": (y.dtype, [None, *y.shape[2:]])}
        )
        forms = {"built-in": built_in_model(stack, batch)}
        for library in options.libraries:
            forms[library] = keras_model(importlib.import_module(library), stack, batch)
        cohort = cohort_of(x, y, train["batch_size"], batch)
        times = time_rounds(forms, train, cohort, options.seconds)
        for library in options.libraries:
            pair = times["built-in"], times[library]
            ratios.append(statistics.median(b / a for a, b in zip(*pair, strict=True)))
            medians = (f"{statistics.median(side) * 1e3:,.1f}" for side in pair)
            print_row(name, library, *medians, f"{ratios[-1]:.2f}")
    if max(ratios) > MOST_SLOWDOWN:
        sys.exit(f"a Keras form takes more than {MOST_SLOWDOWN} times as long")


if __name__ == "__main__":
    main()
