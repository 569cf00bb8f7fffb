"""Measures how the peak memory of mlp.toml grows with the cohort and with the rounds.

A partial sum waits until its sibling in the reduction tree is done. So the peak grows with the
logarithm of the cohort, and differs by about one model with the threads' timing.
"""

from benchmarks.runs import argument_parser, print_header, print_row, train, usable_cores

THREADS = 2


def main() -> None:
    options = argument_parser(__doc__).parse_args()

    def peak_megabytes(*overrides: str) -> float:
        command = [options.hansa, "train", options.experiments / "mlp.toml"]
        command += [f"--set={override}" for override in overrides]
        return train(command, usable_cores(), THREADS).peak_bytes / 1e6

    def compare(change: str, before: float, after: float) -> None:
        growth = f"{after - before:+.1f} MB ({after / before - 1:+.2%})"
        print_row(change, f"{before:.1f}", f"{after:.1f}", growth)

    print(f"Peak resident memory of mlp.toml at {THREADS} threads.\n")
    print_header("Change", "Before (MB)", "After (MB)", "Growth")
    population = ("data.partition.clients=3000", "rounds=5")
    compare(
        "10 to 3,000 clients a round, of 3,000",
        peak_megabytes(*population, "train.clients_per_round=10"),
        peak_megabytes(*population, "train.clients_per_round=3000"),
    )
    compare("20 to 500 rounds", peak_megabytes("rounds=20"), peak_megabytes("rounds=500"))
    print()


if __name__ == "__main__":
    main()
