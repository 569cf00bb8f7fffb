"""An experiment at real sites.

The coordinator is the program `hansa-rpc`, so that gRPC stays out of a process that may have
TensorFlow's own copy.
"""

from __future__ import annotations

import os
import pathlib
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hansa import _core
from hansa._errors import ExecutionError, shows_users_line
from hansa._types import Type
from hansa.learning import _nest
from hansa.run._request import Arguments, Experiment, Overrides, Path, Request, warn
from hansa.run._results import TrainResult, read_result

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ERROR = "hansa: error: "
_NOT_AT_SITES = {"cohort", "on_round", "config_fn", "evaluate_fn", "start_method"}
_NOT_AT_SITES |= {"engine", "device", "xla_plugin", "group_size"}


def rpc_program() -> str:
    """It is among the package's scripts, or in the build that made the package."""
    built = pathlib.Path(_core.__file__).resolve().parents[2] / "bin"
    folders = [str(built), sysconfig.get_path("scripts"), *os.get_exec_path()]
    program = shutil.which("hansa-rpc", path=os.pathsep.join(folders))
    if program is None:
        raise FileNotFoundError(
            "sites need the program hansa-rpc, which is built only where gRPC is installed"
        )
    return program


def _blank_example(batch: Type) -> Any:
    """It tells the sites what the model takes. Weights are asked of none."""
    example = iter(getattr(getattr(batch, "python_container", None), "shapes", ()))

    def blank(leaf: Any) -> Any:
        shape = next(example, leaf.shape)[1:]
        if None in shape:
            raise ValueError(f"the model takes {leaf}, so give data= a sample of the sites' shapes")
        return np.zeros([1, *shape], leaf.dtype)

    parts = list(batch.children())
    places = _core.learning.features_and_labels(batch._native)
    return tuple(_nest.map_leaves(blank, parts[place]) for place in places)


def follow(command: list[str], show: Callable[[str], None]) -> None:
    """Relays its output. Ctrl-C lets it save first."""
    lines: list[str] = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as child:
        assert child.stdout is not None
        try:
            for line in child.stdout:
                if lines or line.startswith(_ERROR):
                    lines.append(line.removeprefix(_ERROR))
                else:
                    (warn if line.startswith("warning: ") else show)(line)
        except BaseException:
            child.terminate()
            show(child.communicate()[0])
            raise
    if child.returncode != 0:
        raise ExecutionError("".join(lines).strip() or f"hansa-rpc ended with {child.returncode}")
    warn("".join(lines))


@shows_users_line
def serve(
    experiment: Experiment,
    overrides: Overrides = (),
    *,
    listen: str,
    certs: Path | None = None,
    insecure: bool = False,
    **arguments: Unpack[Arguments],
) -> TrainResult:
    """Coordinates the sites of the experiment's table `[sites]`, as `hansa serve` does.

    Args:
        experiment: As in `train`.
        overrides: As in `train`.
        listen: Where sites dial, as HOST:PORT.
        certs: The coordinator's folder from `hansa certs`.
        insecure: Go without TLS, on loopback only.
        **arguments: As in `train`, but for `cohort`, `on_round` and those of the engine. The sites
            have the training examples, so `data` is only a public sample, and may be left out.
            With `initial_parameters`, the sites run clients of their own.
    """
    if "clients" in arguments or "population" in arguments:
        raise TypeError("each site brings its own client to hansa.join; give initial_parameters=")
    for name in _NOT_AT_SITES & set(arguments):
        raise TypeError(f"{name}= does not go with sites, whose coordinator is another process")
    if (certs is not None) == insecure:
        raise TypeError("give either certs=, or on loopback insecure=True")
    with tempfile.TemporaryDirectory(prefix="hansa-") as folder:
        scratch = pathlib.Path(folder)
        request = Request(experiment, overrides, arguments, scratch, is_served=True)
        data = arguments.get("data")
        is_encoded = request.settings.has("data") or request.settings.has("sites", "encoding")
        if data is None and not is_encoded and request.batch_type is not None:
            data = {"blank": _blank_example(request.batch_type)}
        file = scratch / "experiment.toml"
        command = [
            rpc_program(),
            "serve",
            str(file),
            f"--listen={listen}",
            f"--out={request.folder}",
        ]
        command.append("--insecure" if certs is None else f"--certs={os.fspath(certs)}")
        if arguments.get("resume"):
            command.append("--resume")
        if threads := arguments.get("threads"):
            command.append(f"--threads={threads}")
        with request.taking_data(data, arguments.get("save_data") or scratch / "data"):
            text = _core.run.prepare_for_sites(request.settings, request.given, scratch)
            file.write_text(text, "utf-8")
            follow(command, request.show)
    return read_result(request.folder, request.layout)
