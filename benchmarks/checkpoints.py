"""The bytes that a run of a tiny model writes, and its time, with a checkpoint after each round."""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.runs import print_header, print_row

EXPERIMENT = """\
data = { format = "csv", path = "table.csv", client_column = "client" }
model.layers = [{ kind = "dense", units = 2 }]
checkpoint.every = 1
"""


def bytes_written() -> int:
    """By this process, and by the children that it has waited for."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["wchar"])


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(hansa: str, rounds: int, overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [f"c{row % 5},{row / 100 - 1},{int(row >= 100)}\n" for row in range(200)]
        Path(scratch, "table.csv").write_text("client,a,label\n" + "".join(rows))
        experiment = Path(scratch, "tiny.toml")
        experiment.write_text(f"rounds = {rounds}\n{EXPERIMENT}")
        command = [hansa, "train", str(experiment), "--threads=1", f"--out={scratch}/run"]
        command += [f"--set={override}" for override in overrides]
        written, used, start = bytes_written(), processor_seconds(), time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        written, used = bytes_written() - written, processor_seconds() - used
    print_row(rounds, f"{written / 1e6:.1f}", written // rounds, f"{used:.1f}", f"{seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    parser.add_argument("--rounds", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    print_header("Rounds", "MB written", "Bytes a round", "CPU seconds", "Seconds")
    for rounds in arguments.rounds:
        measure(arguments.hansa, rounds, arguments.set)


if __name__ == "__main__":
    main()
