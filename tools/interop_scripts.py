"""Checks that scripts give the same in TFF and in Hansa, and that each runs the other's FedAvg.

A script has `results(tff)`, which gives a dictionary of printed types and of values. Floats agree
within the script's `RTOL` and `ATOL`, if it has those.
"""

import argparse
import collections
import dataclasses
import importlib.util
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated
from tensorflow_federated.proto.v0 import computation_pb2

import hansa

# If its worker crashes, TFF tries again for ever.
CHECK_SECONDS = 900
RTOL, ATOL = 1e-5, 1e-6


def parts(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, tensorflow_federated.structure.Struct):
        return [(n or "", x) for n, x in tensorflow_federated.structure.iter_elements(value)]
    if isinstance(value, hansa.structure.Struct):
        return [(n or "", x) for n, x in hansa.structure.iter_elements(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if hasattr(value, "__attrs_attrs__"):
        return [(field.name, getattr(value, field.name)) for field in value.__attrs_attrs__]
    if hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if isinstance(value, list | tuple | tf.data.Dataset):
        return [("", element) for element in value]
    return None


def kind(value: Any) -> str:
    return "Dataset" if isinstance(value, tf.data.Dataset) else type(value).__name__


def differences(ours: Any, theirs: Any, rtol: float, atol: float, path: str = "") -> Iterator[str]:
    """In containers' classes, names, dtypes, shapes and values."""
    our_parts, their_parts = parts(ours), parts(theirs)
    if our_parts is not None or their_parts is not None:
        layouts = [
            f"{kind(whole)}{[name for name, _ in found or ()]}"
            for whole, found in ((ours, our_parts), (theirs, their_parts))
        ]
        if our_parts is None or their_parts is None or layouts[0] != layouts[1]:
            yield f"{path}: Hansa gives {layouts[0]}, TFF {layouts[1]}"
            return
        for index, ((name, a), (_, b)) in enumerate(zip(our_parts, their_parts, strict=True)):
            yield from differences(a, b, rtol, atol, f"{path}/{name or index}")
        return
    a, b = np.asarray(ours), np.asarray(theirs)
    same = a.shape == b.shape and (a.dtype == b.dtype or {a.dtype.kind, b.dtype.kind} <= {*"OS"})
    if same and a.dtype.kind in "fc":
        same = np.allclose(a, b, rtol, atol, equal_nan=True)
    elif same:
        same = a.tolist() == b.tolist()
    if not same:
        yield f"{path}: Hansa gives {ours!r:.600} ({a.dtype}), TFF {theirs!r:.600} ({b.dtype})"


def set_default_contexts() -> None:
    tensorflow_federated.backends.native.set_sync_local_cpp_execution_context()
    hansa.backends.native.set_execution_context(engine="native")


def load_script(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"interop_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ValueError(f"{path} is no Python file")
    # AutoGraph looks a function's module up by its name.
    script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    return script


def compare_script(path: Path) -> list[str]:
    script = load_script(path)
    ours, theirs = script.results(hansa), script.results(tensorflow_federated)
    if not ours:
        return ["it gives no results"]
    tolerances = getattr(script, "RTOL", RTOL), getattr(script, "ATOL", ATOL)
    return list(differences(ours, theirs, *tolerances))


def fed_avg(tff: Any) -> Any:
    def model_fn() -> Any:
        def dense(inputs: int, units: int, activation: str | None) -> Any:
            weights = np.random.default_rng(units).normal(size=(inputs, units))
            start = tf.keras.initializers.Constant(weights.tolist())
            return tf.keras.layers.Dense(units, activation, kernel_initializer=start)

        layers = [tf.keras.layers.InputLayer((4,)), dense(4, 8, "relu"), dense(8, 3, None)]
        return tff.learning.models.from_keras_model(
            tf.keras.Sequential(layers),
            loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            input_spec=client_data()[0].element_spec,
            metrics=[tf.keras.metrics.SparseCategoricalAccuracy()],
        )

    return tff.learning.algorithms.build_weighted_fed_avg(
        model_fn,
        client_optimizer_fn=tff.learning.optimizers.build_sgdm(0.1),
        server_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0, momentum=0.5),
    )


def client_data() -> list[Any]:
    random = np.random.default_rng(0)
    return [
        tf.data.Dataset.from_tensor_slices(
            collections.OrderedDict(
                x=random.normal(size=(count, 4)).astype(np.float32),
                y=random.integers(3, size=count, dtype=np.int32),
            )
        ).batch(4)
        for count in (10, 3, 7)
    ]


def compare_exchange(writer: Any) -> list[str]:
    """Runs three rounds of the writer's serialized FedAvg in each library."""
    process = fed_avg(writer)
    protos = [
        computation_pb2.Computation.FromString(
            writer.framework.serialize_computation(computation).SerializeToString()
        )
        for computation in (process.initialize, process.next)
    ]
    found = []
    for library in (hansa, tensorflow_federated):
        initialize, step = map(library.framework.deserialize_computation, protos)
        rounds = [{"state": initialize()}]
        for _ in range(3):
            rounds.append(step(rounds[-1]["state"], client_data()))
        found.append({"type": str(step.type_signature), "rounds": rounds})
    faults = list(differences(found[0], found[1], RTOL, ATOL))
    losses = [result["metrics"]["client_work"]["train"]["loss"] for result in rounds[1:]]
    return faults if losses[-1] < losses[0] else [*faults, f"the loss does not fall: {losses}"]


def give_up(*_: object) -> None:
    raise TimeoutError(f"no answer in {CHECK_SECONDS} s")


def passes(name: str, check: Callable[[], list[str]]) -> bool:
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(CHECK_SECONDS)
    try:
        set_default_contexts()
        faults = check()
    except Exception:
        faults = [traceback.format_exc()]
    finally:
        signal.alarm(0)
    print(f"{name}: {'failed' if faults else 'passed'}", *faults, sep="\n  ", flush=True)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path, nargs="*")
    checks = {str(path): partial(compare_script, path) for path in parser.parse_args().scripts}
    checks["TFF's FedAvg in Hansa"] = partial(compare_exchange, tensorflow_federated)
    checks["Hansa's FedAvg in TFF"] = partial(compare_exchange, hansa)
    results = [passes(name, check) for name, check in checks.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
