"""A round's arithmetic, and what a core could do."""

import json
import math
import subprocess
from pathlib import Path

from benchmarks.examples import SEQUENCE_LENGTH
from benchmarks.peers.job import Table
from benchmarks.workloads import Workload

SHAPES = {"digits": [28, 28, 1], "colour": [32, 32, 3], "text": [SEQUENCE_LENGTH]}
GATES = {"dense": 1, "gru": 3, "lstm": 4}


def peak_flops(program: Path, core: int) -> float:
    """`program` is that of peak_bench.cc."""
    command = ["taskset", "--cpu-list", str(core), str(program), "--benchmark_format=json"]
    report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return float(max(entry["flops"] for entry in report["benchmarks"]))


def follow(layers: list[Table], shape: list[int], products: list[int]) -> list[int]:
    """Gives the last shape of an example, and notes the multiplications of each layer."""
    for layer in layers:
        kind, (*positions, inputs) = layer["kind"], shape
        if kind == "residual":
            follow(layer.get("shortcut", []), shape, products)
            shape = follow(layer["layers"], shape, products)
        elif kind in ("flatten", "global_average_pool2d"):
            shape = [math.prod(shape) if kind == "flatten" else inputs]
        elif kind == "embedding":
            shape = [*shape, layer["output_dim"]]
        elif kind in GATES:
            shape = [*positions, layer["units"]]
            products.append(
                GATES[kind] * math.prod(shape) * (inputs + (kind != "dense") * shape[-1])
            )
        elif window := layer.get("kernel_size", layer.get("pool_size")):
            stride = layer.get("strides") or layer.get("pool_size", 1)
            lost = 1 if layer.get("padding") == "same" else window
            shape = [
                *((side - lost) // stride + 1 for side in positions),
                layer.get("filters", inputs),
            ]
            if "kernel_size" in layer:
                products.append(math.prod(shape) * window**2 * (inputs if kind == "conv2d" else 1))
    return shape


def round_flops(work: Workload) -> float:
    """Two for each multiplication in dense products and direct convolution, in all passes."""
    products: list[int] = []
    follow(work.layers, SHAPES[work.data], products)
    if work.evaluates:
        return 2 * sum(products) * work.evaluates
    # An image needs no gradient.
    spared = 0 if work.data == "text" else products[0]
    return 2 * (3 * sum(products) - spared) * work.cohort * work.steps * work.batch
