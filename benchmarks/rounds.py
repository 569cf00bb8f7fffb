"""Times whole rounds of each workload in Hansa and in its peers, and draws the result."""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.contest import SPEED_UP_HEADINGS, Contest, Result, contest_parser, speed_up_cells
from benchmarks.runs import print_header, print_row, usable_cores
from benchmarks.workloads import NAMES

# By workload, and then by program.
Results = dict[str, dict[str, Result]]
# The slowest peer takes seconds for each, so these two run fewer rounds than their files say.
ROUNDS = {"cohort": 5, "mlp": 8}


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(2.4 * len(results), 2.4), dpi=90, layout="constrained")
    for number, (name, by_program) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(1, len(results), number, title=name, xticks=[])
        times = {program: 1e3 * result.seconds for program, result in by_program.items()}
        colours = ["#c2410c" if program == "Hansa" else "#94a3b8" for program in times]
        axes.bar_label(axes.barh(list(times), list(times.values()), color=colours), fmt=" {:,.0f}")
        axes.set_xlim(0, 1.45 * max(times.values()))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("milliseconds per round, on one core", fontsize="medium")
    figure.savefig(path)


def main() -> int:
    parser = contest_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--cores", nargs="+", type=int, help="core counts; by default 1 and all")
    parser.add_argument("--chart", type=Path, default=Path("build/rounds.png"))
    options = parser.parse_args()
    usable = usable_cores()
    counts = options.cores or sorted({1, len(usable)})
    if options.repeats < 1 or not all(1 <= count <= len(usable) for count in counts):
        parser.error(f"expected at least one repeat, and from 1 to {len(usable)} cores")

    contest = Contest(options)
    peak = contest.peak_flops(usable[-1])
    print(f"One core's FMA peak is {peak / 1e9:.0f} GFLOP/s.\n")
    headings = ["Round (ms)", "To the first round (s)", "Peak memory (MB)", "Share of peak", "Loss"]
    print_header("Workload", "Cores", "Program", *headings)
    by_count: dict[int, Results] = {count: {} for count in counts}
    for name in options.only:
        experiment = contest.workloads.experiment(name)
        experiment["rounds"] = ROUNDS.get(name, experiment["rounds"])
        workload = contest.workloads.make(name, experiment)
        for count in counts:
            by_count[count][name] = contest.run(name, workload, usable[-count:])
            for program, result in by_count[count][name].items():
                print_row(
                    name,
                    count,
                    program,
                    f"{1e3 * result.seconds:,.1f}",
                    f"{min(run.first_round_seconds for run in result.runs):.2f}",
                    f"{result.peak_bytes / 1e6:,.0f}",
                    f"{workload.flops / result.seconds / peak / count:.1%}",
                    f"{result.loss:.3f}",
                )
    print()
    print_header("Workload", "Cores", *SPEED_UP_HEADINGS)
    for count, results in by_count.items():
        for name, by_program in results.items():
            print_row(name, count, *speed_up_cells(by_program))
    if 1 in by_count:
        draw(by_count[1], options.chart)
    return contest.verdict()


if __name__ == "__main__":
    sys.exit(main())
