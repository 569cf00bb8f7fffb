"""Times rounds of PyTorch's models on Hansa, in turns with the built-in models and with PyTorch."""

import copy
import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import hansa
from benchmarks import torch_models
from benchmarks.keras_rounds import COHORTS, built_in_model, cohort_of
from benchmarks.peers.job import Array
from benchmarks.runs import argument_parser, print_header, print_row
from benchmarks.workloads import Workloads
from hansa.learning import algorithms, models, optimizers

Batch = tuple[Tensor, Tensor]
Round = Callable[[], None]

MOST_SLOWDOWN = 1.15
FEWEST_TURNS = 5
RATE = 0.01
EXPERIMENTS: dict[str, Callable[[], nn.Module]] = {
    "cohort": lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 10)),
    "mlp": torch_models.mlp,
    "cnn": torch_models.cnn,
}


def images(*shape: int) -> Callable[[], Batch]:
    return lambda: (torch.rand(shape), torch.randint(10, shape[:1]))


def texts(tokens: int, *shape: int) -> Callable[[], Batch]:
    return lambda: (torch.randint(tokens, shape), torch.randint(tokens, shape))


class Task(NamedTuple):
    module: Callable[[], nn.Module]
    batch: Callable[[], Batch]
    clients: int
    steps: int


def resnet(norm: torch_models.Norm, small_stem: bool) -> Task:
    module = functools.partial(torch_models.resnet18, norm, small_stem=small_stem)
    return Task(module, images(20, 3, 32, 32), 1 if small_stem else 2, 2 if small_stem else 5)


TASKS = {
    "two-layer": Task(torch_models.mlp, images(10, 1, 28, 28), 10, 60),
    "convolutional": Task(torch_models.cnn, images(10, 1, 28, 28), 2, 30),
    "resnet-batch": resnet(nn.BatchNorm2d, False),
    "resnet-group": resnet(torch_models.group_norm, False),
    "cifar-resnet-batch": resnet(nn.BatchNorm2d, True),
    "cifar-resnet-group": resnet(torch_models.group_norm, True),
    "lstm": Task(torch_models.CharacterLstm, texts(90, 10, 80), 2, 5),
    "lora": Task(torch_models.LoraTransformer, texts(1000, 8, 64), 2, 5),
}


def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.argmax(-1) == labels


def converted(module: nn.Module, batch: Batch) -> Any:
    return models.from_torch_module(module, batch, torch_models.cross_entropy, [accuracy])


def hansa_round(model: Any, cohort: list[Any], rate: float) -> Round:
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(rate))
    state = process.initialize()

    def run() -> None:
        nonlocal state
        state = process.next(state, cohort).state

    return run


def torch_round(module: nn.Module, cohort: list[list[Batch]], layout: Any) -> Round:
    """One model serves every client, and only what changes is averaged. It has no metrics."""
    module = copy.deepcopy(module).to(memory_format=layout)
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trained, RATE)
    weights = [x.data for x in (*trained, *module.buffers()) if x.is_floating_point()]
    server = [weight.clone() for weight in weights]

    def run() -> None:
        nonlocal server
        sums = [torch.zeros_like(weight) for weight in weights]
        for client in cohort:
            torch._foreach_copy_(weights, server)
            for x, y in client:
                optimizer.zero_grad()
                torch_models.cross_entropy(module(x), y).backward()
                optimizer.step()
            torch._foreach_add_(sums, weights, alpha=1 / len(cohort))
        server = sums

    return run


def in_turns(rounds: list[Round], seconds: float) -> list[list[float]]:
    """Processor time, in which other programs on the machine do not count."""
    # The first round plans and allocates.
    for run in rounds:
        run()
    times: list[list[float]] = [[] for _ in rounds]
    while sum(times[0]) < seconds or len(times[0]) < FEWEST_TURNS:
        for run, own in zip(rounds, times, strict=True):
            start = time.process_time()
            run()
            own.append(time.process_time() - start)
    return times


def report(name: str, theirs: list[float], ours: list[float]) -> float:
    ratio = statistics.median(b / a for a, b in zip(theirs, ours, strict=True))
    medians = (f"{statistics.median(side) * 1e3:,.1f}" for side in (theirs, ours))
    print_row(name, *medians, f"{ratio:.2f}")
    return ratio


def beside_built_in(name: str, workloads: Workloads, seconds: float) -> float:
    experiment = workloads.experiment(name)
    train = experiment["train"]
    clients = COHORTS.get(name, train["clients_per_round"])
    x, y = (array[:clients] for array in workloads.clients(name))

    def one_round(model: Any, x: Array, y: Array) -> Round:
        cohort = cohort_of(x, y, train["batch_size"], model.input_spec)
        return hansa_round(model, cohort, train["client_optimizer"]["learning_rate"])

    batch = {"x": (x.dtype, [None, *x.shape[2:]]), "y": (y.dtype, [None])}
    built_in = one_round(built_in_model(experiment["model"]["layers"], batch), x, y)
    x, y = np.moveaxis(x, -1, 2), y.astype(np.int64)
    ours = one_round(converted(EXPERIMENTS[name](), (x[0], y[0])), x, y)
    return report(name, *in_turns([built_in, ours], seconds))


def beside_torch(name: str, seconds: float) -> float:
    """PyTorch gets the faster of its layouts. Hansa gets the same lists of tensors."""
    work = TASKS[name]
    module = work.module()
    cohort = [[work.batch() for _ in range(work.steps)] for _ in range(work.clients)]
    layouts = [torch.contiguous_format]
    if any(isinstance(part, nn.Conv2d) for part in module.modules()):
        layouts.append(torch.channels_last)
    rounds = [torch_round(module, cohort, layout) for layout in layouts]
    rounds.append(hansa_round(converted(module, cohort[0][0]), cohort, RATE))
    *theirs, ours = in_turns(rounds, seconds)
    return report(name, min(theirs, key=statistics.median), ours)


def main() -> None:
    names = [*EXPERIMENTS, *TASKS]
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--folder", type=Path, default=Path("build/workloads"), help="for data")
    parser.add_argument("--seconds", type=float, default=4, help="of each model and form")
    options = parser.parse_args()
    hansa.backends.native.set_execution_context(threads=1, engine="native")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    workloads = Workloads(options.hansa, options.experiments, options.folder)
    slow = []
    print_header("Experiment", "Built-in (ms)", "From PyTorch (ms)", "Median ratio")
    for name in filter(EXPERIMENTS.__contains__, options.only):
        if beside_built_in(name, workloads, options.seconds) > MOST_SLOWDOWN:
            slow.append(name)
    print()
    print_header("Model", "PyTorch (ms)", "Hansa (ms)", "Median ratio")
    for name in filter(TASKS.__contains__, options.only):
        if beside_torch(name, options.seconds) > 1:
            slow.append(name)
    if slow:
        sys.exit(f"too slow: {', '.join(slow)}")


if __name__ == "__main__":
    main()
