"""The workloads: what a round does, and how far ahead of its peers Hansa must be."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks import networks
from benchmarks.peers.job import Table


@dataclass(frozen=True)
class Workload:
    network: Callable[[networks.Width], list[Table]]
    # One of the kinds in examples.py.
    data: str
    population: int
    cohort: int
    # Of each client in a round.
    steps: int
    batch: int
    optimizer: Table
    # The family of peers, and how many times as fast as the fastest of them Hansa must be.
    against: str = "PyTorch"
    target: float = 1
    # The losses are compared after so many.
    rounds: int = 3
    # A few steps teach a large model nothing that a test set shows. So with this, a client takes
    # all its steps on one batch, and the loss is that on training examples.
    repeats_batch: bool = False
    # Rounding alone changes how far its loss falls in so few steps.
    is_chaotic: bool = False
    # If not 0, a round only measures so many test examples, and `batch` is just the peers'.
    evaluates: int = 0
    precision: str = "float32"
    width: networks.Width = int

    @property
    def layers(self) -> list[Table]:
        return self.network(self.width)

    @property
    def kinds(self) -> set[str]:
        return {layer["kind"] for layer in self.layers}

    @property
    def examples_each(self) -> int:
        return self.batch * (1 if self.repeats_batch else self.steps)

    @property
    def train(self) -> Table:
        return {
            "clients_per_round": self.cohort,
            "local_epochs": self.steps if self.repeats_batch else 1,
            "batch_size": self.batch,
            "client_optimizer": self.optimizer,
            "precision": self.precision,
        }

    def scaled(self, factor: float) -> "Workload":
        """Its hidden widths and its batch become the odd numbers nearest to these multiples."""

        def odd(size: int) -> int:
            # A tie goes towards the usual size.
            return 2 * int(size * factor / 2 - (1e-9 if factor > 1 else 0)) + 1

        return self if factor == 1 else replace(self, width=odd, batch=odd(self.batch))

    def with_cohort(self, cohort: int) -> "Workload":
        return replace(self, cohort=cohort, population=max(self.population, cohort))

    def with_batch(self, batch: int) -> "Workload":
        """A smaller batch gets a lower rate, or the programs' losses drift apart by chance."""
        rate = self.optimizer["learning_rate"] * min(1, batch / self.batch)
        optimizer = self.optimizer | {"learning_rate": rate}
        steps = max(1, self.steps * self.batch // batch)
        return replace(self, batch=batch, steps=steps, optimizer=optimizer, target=1)

    def evaluation(self, examples: int, batch: int) -> "Workload":
        one_client = replace(self, population=1, cohort=1, steps=1, repeats_batch=False)
        return replace(one_client, evaluates=examples, batch=batch, against="PyTorch", target=2)


def sgd(rate: float) -> Table:
    return {"kind": "sgd", "learning_rate": rate}


def momentum(rate: float) -> Table:
    return sgd(rate) | {"momentum": 0.9}


def heavy(network: Callable[[networks.Width], list[Table]], rate: float) -> Workload:
    return Workload(network, "colour", 1, 1, 2, 32, momentum(rate), target=2.5, repeats_batch=True)


def text(kind: str, optimizer: Table, target: float) -> Workload:
    network = partial(networks.characters, kind)
    return Workload(network, "text", 100, 2, 5, 4, optimizer, target=target)


MLP = Workload(networks.mlp, "digits", 100, 10, 60, 10, sgd(0.1), "JAX", 3)
CNN = Workload(networks.cnn, "digits", 150, 3, 20, 10, sgd(0.05), target=3.3, rounds=6)
LENET = Workload(networks.lenet, "digits", 40, 2, 20, 64, momentum(0.01), target=5, rounds=5)
RESNET = heavy(networks.resnet18, 0.002)
MOBILENET = replace(heavy(networks.mobilenet_v2, 0.0001), is_chaotic=True)

WORKLOADS = {
    "cohort": Workload(
        networks.softmax_regression, "digits", 3000, 1000, 2, 10, sgd(0.1), "JAX", 6, 2
    ),
    "mlp": MLP,
    "mlp-momentum": replace(MLP, optimizer=momentum(0.01), target=2.5),
    "mlp-adam": replace(MLP, optimizer={"kind": "adam", "learning_rate": 0.001}, target=2.5),
    "cnn": CNN,
    "cifar": Workload(networks.cifar_cnn, "colour", 200, 6, 5, 10, sgd(0.05), rounds=7),
    "lenet": LENET,
    "resnet18": RESNET,
    "resnet18-group": heavy(partial(networks.resnet18, groups=True), 0.001),
    "resnet18-bfloat16": replace(RESNET, precision="bfloat16", target=1.5),
    "mobilenet": MOBILENET,
    "gru": text("gru", momentum(0.1), 3.5),
    "lstm": text("lstm", sgd(1.0), 1),
    "unet3d": Workload(networks.unet3d, "volumes", 1, 1, 2, 2, momentum(0.05), repeats_batch=True),
    "test-mlp": MLP.evaluation(10_000, 500),
    "test-cnn": CNN.evaluation(1000, 50),
    "test-lenet": LENET.evaluation(10_000, 100),
    "test-resnet18": RESNET.evaluation(100, 20),
    "test-mobilenet": MOBILENET.evaluation(200, 10),
}
