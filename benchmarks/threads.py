"""Measures what a second thread gains, beside what a second process gains on the same cores.

A gain is the median of the repeats, and one above 2x is the machine's noise. Serial work is the
share of a round on one thread that is outside the clients' stages. With one client, the second
thread takes parts of the larger products and convolutions, which does not pay in a step of 0.1 ms.
"""

import re
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks.runs import argument_parser, print_header, print_row, train, usable_cores

SKEWED = "data.partition={kind='quantity_skew',clients=300,alpha=0.05}"
CASES = {
    "cohort": ("cohort", ["rounds=60"]),
    "mlp": ("mlp", ["rounds=30"]),
    "cnn": ("cnn", ["rounds=2", "train.clients_per_round=4"]),
    "mlp, a few large clients": ("mlp", ["rounds=5", SKEWED, "train.clients_per_round=300"]),
    "mlp, one client a round": ("mlp", ["rounds=200", "train.clients_per_round=1"]),
    "cnn, one client a round": ("cnn", ["rounds=5", "train.clients_per_round=1"]),
}


def serial_share(command: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--profile", "--threads", "1", "--out", folder]
        report = subprocess.check_output([*command, *options], text=True)
    return str(re.findall(r"Serial work is (\S+)", report)[0])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cores = usable_cores()[-2:]
    if len(cores) < 2:
        parser.error("this needs two cores")

    def seconds(command: list[str], own: list[int]) -> float:
        return statistics.median(train(command, own, len(own)).round_seconds[1:])

    print_header("Case", "One thread (ms)", "Two threads", "Two processes", "Serial work")
    for title, (name, overrides) in CASES.items():
        command = [options.hansa, "train", str(options.experiments / f"{name}.toml")]
        command += [f"--set={override}" for override in ["evaluate.every=0", *overrides]]
        trials = []
        for _ in range(options.repeats):
            alone = seconds(command, cores[1:])
            with ThreadPoolExecutor(2) as pool:
                both = list(pool.map(seconds, [command] * 2, [cores[:1], cores[1:]]))
            trials.append((alone, alone / seconds(command, cores), sum(alone / t for t in both)))
        alone, threads, processes = map(statistics.median, zip(*trials, strict=True))
        gains = f"{threads:.2f}x", f"{processes:.2f}x"
        print_row(title, f"{1e3 * alone:,.1f}", *gains, serial_share(command))


if __name__ == "__main__":
    main()
