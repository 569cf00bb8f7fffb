"""Shows that the speed is general: other widths, batch sizes and optimizers, on one core."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.contest import PEERS, SPEED_UP_HEADINGS, Contest, contest_parser, speed_up_cells
from benchmarks.peers.job import Table
from benchmarks.runs import print_header, print_row, usable_cores
from benchmarks.workloads import NAMES

OPTIMIZERS: dict[str, Callable[[float], Table]] = {
    "momentum": lambda rate: {"kind": "sgd", "learning_rate": rate / 10, "momentum": 0.9},
    "adam": lambda _: {"kind": "adam", "learning_rate": 0.001},
}
# Cohorts are cut down, so that the slowest peer gets through the sweep.
COHORTS = {"cohort": 250, "mlp": 4, "cnn": 2, "cifar": 6, "lstm": 3}
# The loss after one client of 600 is mostly chance, so this workload has more and smaller ones.
CNN_CLIENTS = 200


@dataclass(frozen=True)
class Variant:
    name: str
    # Of every hidden layer, as a multiple of the workload's.
    width: float = 1
    batch: int | None = None
    optimizer: str = "sgd"

    def apply(self, experiment: Table) -> None:
        for layer in experiment["model"]["layers"][:-1]:
            for key in layer.keys() & {"units", "filters"}:
                scaled = round(layer[key] * self.width)
                layer[key] = scaled | 1 if self.width == ODD else scaled
        train = experiment["train"]
        train["clients_per_round"] = COHORTS[self.name]
        if self.name == "cnn":
            experiment["data"]["partition"]["clients"] = CNN_CLIENTS
        if self.batch is not None:
            # A smaller batch needs a lower rate, or the programs' losses drift apart by chance.
            train["client_optimizer"]["learning_rate"] *= min(1, self.batch / train["batch_size"])
            train["batch_size"] = self.batch
        if self.optimizer in OPTIMIZERS:
            rate = train["client_optimizer"]["learning_rate"]
            train["client_optimizer"] = OPTIMIZERS[self.optimizer](rate)
        experiment["rounds"] = 3


# Rounded up to an odd number.
ODD = 0.9
VARIANTS = [
    Variant("cohort", batch=8),
    Variant("cohort", batch=16),
    Variant("cohort", batch=1),
    Variant("cohort", optimizer="adam"),
    *(
        variant
        for name in ("mlp", "cnn", "cifar", "lstm")
        for variant in (
            Variant(name, 0.75, 8),
            Variant(name, 1.25, 16),
            Variant(name, ODD, 1),
            Variant(name, ODD, 256),
            Variant(name, ODD, optimizer="momentum"),
            Variant(name, optimizer="adam"),
        )
    ),
]


def main() -> int:
    parser = contest_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    contest, core = Contest(options), usable_cores()[-1]
    peak = contest.peak_flops(core)
    programs = ["Hansa", *PEERS]
    headings = [f"{program} (ms)" for program in programs]
    print_header(
        "Workload", "Widths", "Batch", "Optimizer", *headings, *SPEED_UP_HEADINGS, "Share of peak"
    )
    for variant in VARIANTS:
        if variant.name not in options.only:
            continue
        experiment = contest.workloads.experiment(variant.name)
        variant.apply(experiment)
        workload = contest.workloads.make(variant.name, experiment)
        results = contest.run(str(variant), workload, [core])
        hidden = experiment["model"]["layers"][:-1]
        widths = [
            str(layer[key]) for layer in hidden for key in layer.keys() & {"units", "filters"}
        ]
        print_row(
            variant.name,
            ", ".join(widths),
            experiment["train"]["batch_size"],
            variant.optimizer,
            *(f"{1e3 * results[p].seconds:,.1f}" if p in results else "" for p in programs),
            *speed_up_cells(results),
            f"{workload.flops / results['Hansa'].seconds / peak:.0%}",
        )
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
