"""Times Keras's train steps in Hansa's native engine and in TensorFlow, in turns, on one core.

It first checks that three steps give TensorFlow's loss and variables. MobileNetV2 agrees only as
well as TensorFlow does with itself when that model's first weights change in their last bit.
"""

import argparse
import importlib
import os
import time
from collections.abc import Callable
from typing import Any

# Importing this package holds TensorFlow to one thread.
import tests.tensorflow  # noqa: F401
from benchmarks.runs import print_header, print_row, usable_cores

FEWEST_STEPS = 25


def seconds(work: Callable[[Any], object], argument: object) -> float:
    start = time.perf_counter()
    work(argument)
    return time.perf_counter() - start


def step_times(driver: Any, training: Any, budget: float, repeats: int) -> tuple[float, float]:
    """Subtracts a run of one step from a long run, which leaves out loading and planning."""
    training.run(1)
    steps = max(FEWEST_STEPS, round(FEWEST_STEPS * budget / seconds(training.run, FEWEST_STEPS)))
    runs = [
        (driver.run, training.job(1)),
        (driver.run, training.job(1 + steps)),
        (training.run, 1),
        (training.run, 1 + steps),
    ]
    # Noise only adds time, and a difference would magnify it, so each run counts at its best.
    rounds = [[seconds(*run) for run in runs] for _ in range(repeats)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    return (best[1] - best[0]) / steps, (best[3] - best[2]) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="models; by default all")
    parser.add_argument("--libraries", nargs="+", help="keras, tf_keras or, by default, both")
    parser.add_argument("--onednn", choices="01", default="1", help="TensorFlow's own switch")
    parser.add_argument("--seconds", type=float, default=1, help="of one timed TensorFlow run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--driver", default="build/bin/compare_driver")
    options = parser.parse_args()
    os.sched_setaffinity(0, usable_cores()[-1:])
    # TensorFlow reads this as it is imported.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = options.onednn
    models = importlib.import_module("tests.tensorflow.keras_models")
    driver = importlib.import_module("tests.tensorflow.driver").Driver(options.driver)

    print_header("Library", "Model", "Hansa (ms)", "TensorFlow (ms)", "Speed-up")
    for library in options.libraries or models.LIBRARIES:
        for name in options.only or models.MODELS:
            training = models.Training(importlib.import_module(library), name)
            ours, theirs = step_times(driver, training, options.seconds, options.repeats)
            cells = f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / ours:.2f}x"
            print_row(library, name, *cells)
    driver.close()


if __name__ == "__main__":
    main()
