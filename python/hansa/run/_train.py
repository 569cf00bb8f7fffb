"""Experiments, as `hansa train` and `hansa sweep` run them."""

from __future__ import annotations

import contextlib
import functools
import pathlib
import tempfile
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hansa import _core, _ranks
from hansa._errors import shows_users_line
from hansa._settings import plain_settings
from hansa.run import _swept
from hansa.run._request import Arguments, Experiment, Overrides, Request, warn
from hansa.run._results import SweepResult, TrainResult, read_result

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ALGORITHMS = "sweep.grid.train.algorithm"


@shows_users_line
def train(
    experiment: Experiment, overrides: Overrides = (), **arguments: Unpack[Arguments]
) -> TrainResult:
    """Runs an experiment as the command `hansa train` does.

    Ctrl-C saves a checkpoint, and then raises `KeyboardInterrupt`.

    Args:
        experiment: A TOML file, its content as a dictionary, or a run's folder.
        overrides: Such as `{"train.batch_size": 10}` or `["train.batch_size=10"]`.
        **arguments: Any of the following.

    Keyword Args:
        model: Whatever a builder takes, in place of `[model]`.
        data: In place of `[data]`: a `Federation`, `Texts`, or `{client id: examples}`. Those are
            `(x, y)`, where each is an array or a tuple or a dict of them; or a list of dicts, or a
            Dataset. Sequences of tokens may have any lengths.
        test: Examples, or such a mapping.
        algorithm: What `hansa.algorithm` made, a `LearningProcess`, or a function from the model to
            one. The function is also given `aggregator` and `population` if it has such
            parameters, and `train.arguments`.
        eager: Whether what `hansa.algorithm` made is called in each round on NumPy's values, for
            `print` and `pdb`. By default the algorithm says.
        aggregator: A factory, in place of `train.aggregator`.
        cohort: Takes the round, from 1, and all clients' ids, and gives those that train.
        on_round: Is given a `Round` after each.
        clients: In place of a model and data: makes the client of an id from 0 to `population`,
            with `get_parameters`, `fit` and `evaluate` as Flower's `NumPyClient` has them. The
            next five go with it.
        population: The number of clients.
        initial_parameters: A list of arrays. By default, client 0's `get_parameters` gives it.
        config_fn: From the round to what the clients' `config` has besides `train.config`.
        evaluate_fn: Takes the round, the parameters and a config, and gives `(loss, metrics)`.
        start_method: "fork" or "spawn", for the clients' processes. By default a fork, if safe.
        save_data: A file for the examples of `data` and `test`, so that the command line can go on
            with the run. By default they are kept nowhere.
        out: The run's folder. By default `out/FILE`, or `out/experiment` for a dictionary.
        resume: Whether to go on from the folder's newest checkpoint, if it has one.
        threads: Zero means the cores that the process may use. Results do not depend on it.
        engine: As `--engine`.
        device: As `--device`, such as "/GPU:0".
        xla_plugin: As `--xla-plugin`.
        group_size: As `--group-size`.
        verbose: Whether to print progress. Warnings always go to standard error.
    """
    with tempfile.TemporaryDirectory(prefix="hansa-") as scratch:
        request = Request(experiment, overrides, arguments, pathlib.Path(scratch))
        taking_data = request.taking_data(arguments.get("data"), arguments.get("save_data"))
        with contextlib.closing(request), taking_data:
            _core.run.train(request.settings, request.given, request.options(), request.show, warn)
    return read_result(request.folder, request.layout)


@shows_users_line
def sweep(
    experiment: Experiment,
    overrides: Overrides = (),
    *,
    seeds: Iterable[int] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    **arguments: Unpack[Arguments],
) -> SweepResult:
    """Runs each point of a grid with each seed, and writes their report, as `hansa sweep` does.

    It always resumes. If a run fails or diverges, the others go on, and it raises at the end.

    Args:
        experiment: As in `train`. It may have a table `[sweep]`.
        overrides: As in `train`.
        seeds: In place of `sweep.seeds`.
        grid: Further axes, such as `{"train.batch_size": [10, 50]}`. Among the values of
            "train.algorithm" may be whatever `algorithm=` takes.
        **arguments: As in `train`. `out` is by default `out/FILE-sweep`.
    """
    with tempfile.TemporaryDirectory(prefix="hansa-") as scratch:
        request = Request(experiment, overrides, arguments, pathlib.Path(scratch), "-sweep")
        axes = {f"sweep.grid.{key}": values for key, values in (grid or {}).items()}
        own: dict[str, Any] = {}
        if isinstance(listed := axes.get(_ALGORITHMS), (list, tuple)):
            axes[_ALGORITHMS], own = _swept.named(listed)
        algorithms = [
            (name, request.given_for(each), functools.partial(_swept.takes_argument, each))
            for name, each in own.items()
        ]
        if seeds is not None:
            axes["sweep.seeds"] = list(seeds)
        for key, values in axes.items():
            request.settings.override(key, plain_settings(values, key))
        taking_data = request.taking_data(arguments.get("data"), arguments.get("save_data"))
        with contextlib.closing(request), taking_data:
            _core.run.sweep(
                request.settings, request.given, algorithms, request.options(), request.show, warn
            )
    folder = request.folder
    points = _ranks.on_first(lambda: _core.run.sweep_points(folder))
    runs = {name: [folder / inner for inner in folders] for name, folders in points}
    return SweepResult(folder, folder / "report.html", runs, request.layout)
