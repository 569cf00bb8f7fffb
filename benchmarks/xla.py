"""Times the XLA engine on the CPU plugin, beside hand-written JAX with the whole round compiled."""

import sys

from benchmarks.contest import Contest, contest_parser
from benchmarks.runs import print_header, print_row, usable_cores

PEER = "jax.vmap"
MOST_OF_PEERS_TIME = 1.15
# The first round compiles, and the others count.
ROUNDS = {"cohort": 20, "mlp": 6, "cnn": 3}
IMAGES = 60_000
# On a CPU, JAX takes minutes for a round of ten clients' convolutions.
SHARE_OF_COHORT = {"cnn": 0.2}


def main() -> int:
    parser = contest_parser(__doc__, [PEER])
    parser.add_argument("--only", nargs="+", choices=list(ROUNDS), default=list(ROUNDS))
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10], help="of each cohort")
    parser.add_argument("--rounds", type=int, help="in place of each workload's own number")
    options = parser.parse_args()
    if options.repeats < 1 or min(options.scales) <= 0 or (options.rounds or 2) < 2:
        parser.error("expected at least one repeat and two rounds, and scales above 0")

    contest = Contest(options)
    figures = ("Round (ms)", "Compiling (s)", "Peak memory (MB)")
    headings = (f"{figure}: Hansa / JAX" for figure in figures)
    print_header("Workload", "Clients a round", *headings, "Hansa's time over JAX's")
    for name in options.only:
        for scale in options.scales:
            experiment = contest.workloads.experiment(name)
            train, partition = experiment["train"], experiment["data"]["partition"]
            experiment["rounds"] = options.rounds or ROUNDS[name]
            usual = train["clients_per_round"] * SHARE_OF_COHORT.get(name, 1)
            cohort = train["clients_per_round"] = max(1, round(scale * usual))
            # A cohort beyond the population gets more clients of the same size.
            examples = None
            if cohort > partition["clients"]:
                examples, partition["clients"] = IMAGES // partition["clients"] * cohort, cohort
            title, workload = (
                f"{name} x{scale:g}",
                contest.workloads.make(name, experiment, examples),
            )
            results = contest.run(title, workload, usable_cores(), "/CPU:0")
            if PEER not in results:
                print("\n".join(contest.faults))
                return 1
            both = results["Hansa"], results[PEER]
            ratio = both[0].seconds / both[1].seconds
            print_row(
                name,
                f"{cohort:,}",
                " / ".join(f"{1e3 * one.seconds:,.1f}" for one in both),
                " / ".join(f"{one.compile_seconds:.1f}" for one in both),
                " / ".join(f"{one.peak_bytes / 1e6:,.0f}" for one in both),
                f"{ratio:.2f}",
            )
            if ratio > MOST_OF_PEERS_TIME:
                contest.faults.append(
                    f"{title}: {ratio:.2f} misses the target of {MOST_OF_PEERS_TIME}"
                )
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
