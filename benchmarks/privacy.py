"""Measures what differential privacy adds to a round of mlp.toml, and that the cohort streams.

A round's time leaves out the accountant and the write to the ledger.
"""

import statistics
import sys

from benchmarks.runs import Run, argument_parser, print_header, print_row, train, usable_cores

THREADS = 2
REPEATS = 3
MOST_OVERHEAD = 0.15
# Beyond the plain mean's, whose partial sums grow with the logarithm of the cohort: five models.
MOST_FURTHER_GROWTH = 4e6


def private(mechanism: str) -> tuple[str, ...]:
    return (
        f"privacy={{mechanism='{mechanism}',clip_norm=1,noise_multiplier=0.2,diagnostics=true}}",
    )


def main() -> int:
    options = argument_parser(__doc__).parse_args()

    def run(*overrides: str) -> Run:
        command = [options.hansa, "train", options.experiments / "mlp.toml"]
        # Cyclic cohorts have a fixed size, so that every round does the same work.
        command += [f"--set={override}" for override in ("train.sampling=cyclic", *overrides)]
        return train(command, usable_cores(), THREADS)

    mechanisms = {name: private(name) for name in ("gaussian", "adaptive", "tree")}
    seconds: dict[str, list[float]] = {name: [] for name in ("none", *mechanisms)}
    for _ in range(REPEATS):
        for name, times in seconds.items():
            times += run("rounds=32", *mechanisms.get(name, ())).round_seconds[1:]
    print(f"The median round of mlp.toml at {THREADS} threads.\n")
    print_header("Privacy", "Round (ms)", "Added")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print_row(name, f"{1000 * median:.1f}", f"{median / medians['none'] - 1:+.1%}")
    fast = max(medians.values()) < (1 + MOST_OVERHEAD) * medians["none"]

    print("\nPeak resident memory, with a population of 3,000.\n")
    print_header("Aggregator", "10 a round (MB)", "3,000 a round (MB)", "Growth")
    aggregators = {
        name: (f"train.aggregator={name}",)
        for name in ("mean", "adaptive_clip", "compression_aggregator")
    }
    growth = {}
    for name, overrides in (aggregators | mechanisms).items():
        population = ("data.partition.clients=3000", "rounds=2", *overrides)
        few, all_ = (
            run(*population, f"train.clients_per_round={n}").peak_bytes for n in (10, 3000)
        )
        print_row(name, f"{few / 1e6:.1f}", f"{all_ / 1e6:.1f}", f"{all_ / few - 1:+.1%}")
        growth[name] = all_ - few
    print()
    flat = max(growth.values()) < growth["mean"] + MOST_FURTHER_GROWTH
    return 0 if fast and flat else 1


if __name__ == "__main__":
    sys.exit(main())
