"""An experiment and the objects that go with it, as C++ takes them."""

from __future__ import annotations

import contextlib
import filecmp
import math
import os
import pathlib
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from hansa import _core, _execution, _ranks
from hansa._settings import plain_settings
from hansa._types import SequenceType, StructType, Type, member_of
from hansa.aggregators._factory import Lowering
from hansa.data._given import data_settings
from hansa.data._texts import Texts
from hansa.learning._algorithm import Algorithm as RoundAlgorithm
from hansa.learning.models._lowered import lower_model
from hansa.run import _eager, _swept, _text_checks
from hansa.run._algorithm import Algorithm, Tracer
from hansa.run._plain import _clients
from hansa.run._results import Round, WeightsLayout

Path = str | os.PathLike[str]
Experiment = Path | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]


class Arguments(TypedDict, total=False):
    """The keyword arguments that `train`, `sweep` and `serve` share. `train` describes them."""

    model: Any
    data: Any
    test: Any
    algorithm: Algorithm | None
    eager: bool
    aggregator: Any
    cohort: Callable[[int, Sequence[str]], Iterable[Any]] | None
    on_round: Callable[[Round], object] | None
    clients: Callable[[int], Any] | None
    population: int | None
    initial_parameters: Sequence[Any] | None
    config_fn: Callable[[int], Mapping[str, Any]] | None
    evaluate_fn: Callable[[int, list[Any], dict[str, Any]], Any] | None
    start_method: str
    save_data: Path | None
    out: Path | None
    resume: bool
    threads: int
    engine: str
    device: str
    xla_plugin: Path | None
    group_size: int | None
    verbose: bool


def _settings(
    experiment: Experiment, overrides: Overrides, read: Callable[[pathlib.Path], Any]
) -> _core.program.Settings:
    settings: _core.program.Settings
    if isinstance(experiment, Mapping):
        settings = _core.program.Settings.from_dict(plain_settings(experiment, ""), "experiment")
    else:
        settings = read(pathlib.Path(experiment))
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            settings.override(key, plain_settings(value, key))
    else:
        for assignment in [overrides] if isinstance(overrides, str) else overrides:
            settings.parse_override(assignment)
    return settings


def _usual_folder(experiment: Experiment, suffix: str) -> pathlib.Path:
    if isinstance(experiment, Mapping):
        return pathlib.Path("out", "experiment" + suffix)
    path = pathlib.Path(experiment)
    if path.is_dir():
        return path.resolve().with_name(path.resolve().name + suffix)
    return pathlib.Path("out", path.stem + suffix)


def _save(data: _core.data.DataSettings, file: pathlib.Path) -> None:
    """An earlier run may need what the file has."""
    if file.suffix.lower() in (".npz", ".csv"):
        raise ValueError(
            f"save_data: the file is in Hansa's own format; do not name it {file.suffix}"
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        new = pathlib.Path(scratch, file.name)
        _core.data.save(data, 0, new)
        if file.exists() and not filecmp.cmp(new, file, shallow=False):
            raise FileExistsError(f"save_data: {file} holds something else; choose another name")
        new.replace(file)


def _runs_in(folder: pathlib.Path) -> set[tuple[int, int]]:
    """It changes when a run begins there, or in a sweep's folder inside it."""
    files = (file.lstat() for file in folder.rglob("resolved.toml"))
    return {(file.st_ino, file.st_mtime_ns) for file in files}


def _noting_replaced(algorithm: Any) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """It passes `train.arguments` on, and tells once of each that replaces the algorithm's own."""
    untold = dict(_swept.function_and_bound(algorithm)[1])

    def note(arguments: dict[str, Any]) -> dict[str, Any]:
        for name in sorted(arguments.keys() & untold.keys()):
            own = f"{name}={untold.pop(name)!r}"
            if _ranks.rank() == 0:
                warn(f"warning: train.arguments.{name} takes the place of the algorithm's {own}\n")
        return arguments

    return note


class Request:
    """`scratch` is a folder for its files, which must last as long as the run."""

    def __init__(
        self,
        experiment: Experiment,
        overrides: Overrides,
        arguments: Arguments,
        scratch: pathlib.Path,
        suffix: str = "",
        is_served: bool = False,
    ) -> None:
        for name in set(arguments) - set(Arguments.__annotations__):
            raise TypeError(f"unexpected keyword argument '{name}'")
        self.arguments = arguments
        read = _core.program.Settings.to_serve if is_served else _core.program.Settings.from_file
        self.settings = _settings(experiment, overrides, read)
        out = arguments.get("out")
        self.folder = _usual_folder(experiment, suffix) if out is None else pathlib.Path(out)
        self.given = _core.run.Given()
        self.given.chooses_cohorts = arguments.get("cohort") is not None
        self.batch_type: Type | None = None
        self._layout: WeightsLayout | None = None
        self._tracer: Tracer | None = None
        self._clients: _clients.Clients | None = None
        self._take_clients(scratch, is_served)
        self._is_served = is_served
        self._model_file: _core.program.LentModelFile | None = None
        self._model: object = None
        if (model := arguments.get("model")) is not None:
            self._take_model(model, scratch / _core.run.MODEL_FILE)
        # Whether `eager=True` was given, and has not met an algorithm that it applies to.
        self._has_idle_eager = bool(arguments.get("eager"))
        if isinstance(algorithm := arguments.get("algorithm"), RoundAlgorithm):
            self._take_round(self.given, algorithm)
        elif algorithm is not None:
            self._take_algorithm(self._tracer_of(algorithm))
        if (aggregator := arguments.get("aggregator")) is not None:
            self.given.set_aggregator(Lowering().factory(aggregator, "aggregator"))

    def _take_clients(self, scratch: pathlib.Path, is_served: bool) -> None:
        arguments: Mapping[str, Any] = self.arguments
        if arguments.get("clients") is not None:
            self._clients = _clients.Clients(arguments, self.settings, warn)
            _core.plain.set_clients(self.given, self._clients)
        elif is_served and arguments.get("initial_parameters") is not None:
            self._layout = _clients.prepare_for_sites(arguments, self.settings, scratch)
        else:
            for name in _clients.OWN_ARGUMENTS:
                if arguments.get(name) is not None:
                    raise TypeError(f"{name}= goes with clients=")

    def close(self) -> None:
        """Ends the processes of any plain clients, and lets go of the model's file."""
        self._model_file = None
        if self._clients is not None:
            self._clients.close()

    def _take_model(self, model: Any, file: pathlib.Path) -> None:
        if isinstance(model, (str, os.PathLike)):
            raise TypeError(
                "model must be a model or a function that makes one; a file is model.path"
            )
        lowered = lower_model(model)
        self._model, self.batch_type = lowered.source, lowered.batch_type
        self._layout = WeightsLayout(lowered.weights_type, lowered.native.weight_names)
        # Each rank's module has drawn weights of its own, and the file has rank 0's.
        self._model_file = _core.program.LentModelFile(file, lowered.native)
        if self._is_served:
            self._model_file.write_assets()
        self.given.set_model(file)

    def given_for(self, algorithm: Any) -> _core.run.Given:
        """It has only that algorithm, which is one of a sweep's."""
        if self.arguments.get("algorithm") is not None or self._clients is not None:
            raise TypeError("the grid has the algorithms; leave algorithm= and clients= out")
        given = _core.run.Given()
        if not isinstance(algorithm, RoundAlgorithm):
            given.set_algorithm(self._tracer_of(algorithm))
        else:
            self._take_round(given, algorithm)
        return given

    def _take_round(self, given: _core.run.Given, algorithm: RoundAlgorithm) -> None:
        self._has_idle_eager = False
        note = _noting_replaced(algorithm)
        if not self.arguments.get("eager", algorithm.eager):
            given.set_definition(lambda more: algorithm._define(note(more)))
        elif self._is_served:
            raise ValueError(
                "eager=True cannot go with sites, which run the traced round; leave it out"
            )
        else:
            _eager.give(given, algorithm, note)

    def _tracer_of(self, algorithm: Any) -> Tracer:
        return Tracer(algorithm, self.arguments.get("model"), _noting_replaced(algorithm))

    def _take_algorithm(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.given.set_algorithm(tracer)
        if self.batch_type is None and tracer.process is not None:
            parameter = tracer.process.next.type_signature.parameter
            assert isinstance(parameter, StructType)
            if isinstance(batches := member_of(parameter[1]), SequenceType):
                self.batch_type = batches.element

    @contextlib.contextmanager
    def taking_data(self, data: Any, file: Path | None) -> Iterator[None]:
        """With a `file`, the examples are saved there, and the run's settings name it.

        A new file is removed if the experiment is refused before any run has begun.
        """
        if self._has_idle_eager:
            raise TypeError("eager=True goes with an algorithm that hansa.algorithm made")
        if file is None or _ranks.rank() > 0 or os.path.lexists(file):
            self._take_data(data, file)
            yield
            return
        runs = _runs_in(self.folder)
        self._take_data(data, file)
        try:
            yield
        except Exception:
            if _runs_in(self.folder) == runs:
                pathlib.Path(file).unlink(missing_ok=True)
            raise

    def _is_private(self) -> bool:
        return self.settings.has("privacy") or self.settings.has("sweep", "grid", "privacy")

    def _take_data(self, data: Any, file: Path | None) -> None:
        test = self.arguments.get("test")
        if data is None:
            for name in ("test", "save_data"):
                if self.arguments.get(name) is not None:
                    raise TypeError(
                        f"{name}= goes with data=; the table [data] has keys of its own"
                    )
            return
        if isinstance(data, Texts):
            _text_checks.check_model(data, self._model, warn)
            # A coordinator's data is a public sample.
            if self._is_private() and not self._is_served:
                _text_checks.check_private(data, test is None)
        settings = data_settings(data, test, self.batch_type)
        self.given.set_data(settings)
        if file is not None:
            _ranks.on_first(lambda: _save(settings, pathlib.Path(file)))
            self.given.data_file = pathlib.Path(file)

    @property
    def layout(self) -> WeightsLayout | None:
        """That of the weights, once the run has begun."""
        if self._clients is not None:
            return self._clients.layout
        process = self._tracer and self._tracer.process
        if self._layout is not None or not process or self.settings.has("model"):
            return self._layout
        weights = process.get_model_weights.type_signature.result
        return WeightsLayout(weights, _core.run.tensor_names(weights._native))

    def options(self) -> _core.run.Options:
        """For a run in this process."""
        get: Callable[..., Any] = self.arguments.get
        xla = _execution.xla_options(get("xla_plugin"), get("group_size"))
        where = get("engine", "auto"), get("device", ""), _execution.tensorflow_folder(), xla
        options = _core.run.Options(self.folder, get("resume", False), get("threads", 0), *where)
        if (cohort := get("cohort")) is not None:
            options.set_cohort(_in_bytes(cohort))
        if (see := get("on_round")) is not None:

            def on_round(number: int, row: list[tuple[str, float | None]], weights: Any) -> None:
                metrics = {name: math.nan if value is None else value for name, value in row}
                see(Round(number, metrics, weights))

            options.set_on_round(on_round)
        return options

    def show(self, text: str) -> None:
        """Prints progress."""
        if self.arguments.get("verbose", True):
            print(text, end="", flush=True)


def warn(text: str) -> None:
    """Prints warnings."""
    print(text, end="", file=sys.stderr, flush=True)


def _in_bytes(
    cohort: Callable[[int, Sequence[str]], Iterable[Any]],
) -> Callable[[int, Callable[[], list[bytes]]], list[bytes]]:
    """Ids may be any bytes. A run lists its own once."""
    ids: tuple[str, ...] = ()
    last = math.inf

    def choose(number: int, listed: Callable[[], list[bytes]]) -> list[bytes]:
        nonlocal ids, last
        if number != last + 1:
            ids = tuple(name.decode(errors="surrogateescape") for name in listed())
        last = number
        chosen = cohort(number, ids)
        if isinstance(chosen, str) or not isinstance(chosen, Iterable):
            raise TypeError(f"cohort must give a list of clients' ids, but gives {chosen!r}")
        return [str(name).encode(errors="surrogateescape") for name in chosen]

    return choose
