"""Times the tuning of pretrained transformers, in turns with eager and compiled PyTorch."""

import argparse
import contextlib
import json
import subprocess
import sys

from benchmarks.runs import has_bfloat16, print_header, print_row, usable_cores

# With the lead that each must have, on a CPU with bfloat16 instructions.
MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", 1.8),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", 1.8),
    "distilbert": ("distilbert/distilbert-base-uncased", 1.5),
}
MOST_LOSS_GAP = 0.1

Report = dict[str, float]


def one_round(worker: subprocess.Popen[str], is_ragged: bool, cores: list[int]) -> Report:
    assert worker.stdin is not None and worker.stdout is not None
    print(json.dumps([is_ragged, cores]), file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        sys.exit(f"{worker.args!r} failed")
    report: Report = json.loads(line)
    return report


def compare(model: str, options: argparse.Namespace) -> list[str]:
    """Prints its rows, and gives what it misses."""
    name, target = MODELS[model]
    sides = [("hansa", precision) for precision in options.precisions]
    sides += [(form, x) for form in options.peers for x in options.peer_precisions]
    sizes = [str(size) for size in (options.steps, options.rows, options.length)]
    misses = []
    with contextlib.ExitStack() as stack:
        workers = {
            side: stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "benchmarks.language_worker", name, *side, *sizes],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for side in sides
        }
        for count in options.cores:
            for is_ragged in (False, True):
                reports: dict[tuple[str, str], list[Report]] = {side: [] for side in sides}
                for _ in range(options.turns):
                    for side, worker in workers.items():
                        reports[side].append(one_round(worker, is_ragged, usable_cores()[:count]))
                # The first round plans or compiles, and so is never the best.
                rates = {side: max(x["rate"] for x in own) for side, own in reports.items()}
                best = max(rate for side, rate in rates.items() if side[0] != "hansa")
                case = model, "ragged" if is_ragged else "full", count
                for side, own in reports.items():
                    last = own[-1]
                    speeds = (
                        f"{rates[side]:.0f}",
                        f"{rates[side] / best:.2f}",
                        f"{own[0]['rate']:.0f}",
                    )
                    costs = (
                        f"{last['peak'] / 1e6:,.0f}",
                        f"{last['setup']:.1f}",
                        f"{last['loss']:.3f}",
                    )
                    print_row(*case, " ".join(side), *speeds, *costs)
                    if abs(last["loss"] / reports[sides[0]][-1]["loss"] - 1) > MOST_LOSS_GAP:
                        misses.append(f"{case}: the loss of {side}")
                    peers = [
                        x[-1]["peak"]
                        for s, x in reports.items()
                        if s[1] == side[1] and s[0] != "hansa"
                    ]
                    if count == 1 and side[0] == "hansa" and any(x < last["peak"] for x in peers):
                        misses.append(f"{case}: the memory of {side}")
                if max(rates.values()) < target * best and has_bfloat16():
                    misses.append(f"{case}: a lead of {target}")
    return misses


def main() -> None:
    both = ["float32", "bfloat16"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=both, default=both, help="Hansa's")
    parser.add_argument(
        "--peers", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"]
    )
    parser.add_argument(
        "--peer-precisions",
        nargs="+",
        choices=both,
        default=both if has_bfloat16() else both[:1],
        help="without its instructions, PyTorch is many times slower in bfloat16",
    )
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2, help="of each of two clients")
    parser.add_argument("--rows", type=int, default=4)
    parser.add_argument("--length", type=int, default=128)
    options = parser.parse_args()
    print_header(
        *("Model", "Batches", "Cores", "Program", "Tokens a second", "Over the best PyTorch"),
        *("In the first round", "Peak memory (MB)", "Conversion (s)", "Loss"),
    )
    if misses := [miss for model in options.only for miss in compare(model, options)]:
        sys.exit("\n".join(["missed:", *misses]))


if __name__ == "__main__":
    main()
