"""Hansa's side: a whole run, with its metrics, checks and logs.

In the form "layers" it also leaves the first weights and their loss beside the job. In the form
"module" it converts the module that the PyTorch peers train.
"""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from benchmarks.peers.clock import Clock
from benchmarks.peers.job import Array, Job, Table, read_job

TENSORS = {
    "dense": ["kernel", "bias"],
    "conv2d": ["kernel", "bias"],
    "depthwise_conv2d": ["kernel", "bias"],
    "group_norm": ["gamma", "beta"],
    "batch_norm": ["gamma", "beta", "moving_mean", "moving_variance"],
    "embedding": ["embeddings"],
    "lstm": ["kernel", "recurrent_kernel", "bias"],
    "gru": ["kernel", "recurrent_kernel", "bias"],
}
ONLY_EVALUATE = "train={algorithm='fed_eval',clients_per_round=1,batch_size=2,local_steps=1}"


class EnoughError(Exception):
    """Ends a run before its last round, after which it would look for divergence."""


def in_layer_order(
    layers: list[Table], named: Mapping[str, Array], prefix: str = ""
) -> list[Array]:
    weights = []
    for index, layer in enumerate(layers):
        earlier = sum(other["kind"] == layer["kind"] for other in layers[:index])
        name = prefix + (f"{layer['kind']}_{earlier}" if earlier else layer["kind"])
        for tensor in TENSORS.get(layer["kind"], []):
            if tensor != "bias" or layer.get("use_bias", True):
                weights.append(named[f"{name}.{tensor}"])
        weights += in_layer_order(layer.get("layers", []), named, f"{name}.")
        weights += in_layer_order(layer.get("shortcut", []), named, f"{name}.shortcut.")
    return weights


def module_objects(job: Job) -> Table:
    # PyTorch must be imported first.
    from benchmarks.peers.torch_model import cross_entropy, make_network  # isort: skip
    from hansa.learning import models

    x, y = job.test[0], job.test[1].astype(np.int64)
    module = make_network(job, channels_last=False)
    objects: Table = {"model": models.from_torch_module(module, (x[:2], y[:2]), cross_entropy)}
    if job.layers[0]["kind"] == "unet3d":
        clients = zip(job.x, job.y.astype(np.int64), strict=True)
        objects |= {"data": dict(enumerate(clients)), "test": (x, y)}
    return objects


def main() -> None:
    job = read_job(__doc__)
    objects = module_objects(job) if job.form == "module" else {}
    import hansa

    experiment = job.folder / "experiment.toml"
    objects |= {"threads": job.threads, "verbose": False}
    engine: Table = {"engine": "xla", "device": job.device} if job.device else {}
    trained = job.out / "trained.safetensors"

    def evaluate(name: str, *overrides: str) -> Any:
        settings = ["rounds=1", "evaluate.every=1", ONLY_EVALUATE, *overrides]
        return hansa.train(experiment, settings, out=job.out / name, **objects)

    def on_round(done: Any) -> None:
        def test_loss() -> float:
            if job.evaluates:
                return float(done.metrics["test_loss"])
            save_file({name: np.array(x, order="C") for name, x in done.weights.items()}, trained)
            return math.nan

        if clock.round_done(test_loss):
            raise EnoughError

    endless = ["rounds=1000000", "checkpoint.every=0"]
    if job.form == "layers" or "data" in objects:
        first = evaluate("first")
        np.savez(job.folder / "weights.npz", *in_layer_order(job.layers, first.weights))
        (job.folder / "first_loss").write_text(str(first.metrics["test_loss"][-1]), "ascii")
        # Another algorithm would draw other weights from the same seed.
        endless.append(f"model.initial_weights={first.folder}/model.safetensors")
    clock = Clock(job)
    with contextlib.suppress(EnoughError):
        hansa.train(
            experiment, endless, out=job.out / "run", on_round=on_round, **objects, **engine
        )
    if not job.evaluates:
        clock.loss = evaluate("last", f"model.initial_weights={trained}").metrics["test_loss"][-1]
    clock.finish()


if __name__ == "__main__":
    main()
