"""Measures a round's time and the peak memory with ten thousand and a million clients on disk."""

import argparse
import importlib
import multiprocessing
import sqlite3
import statistics
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.runs import print_header, print_row, train, usable_cores

EXAMPLES, FEATURES, THREADS = 4, 8, 2
EXPERIMENT = """
rounds = 300
data = {{ format = "{format}", path = "clients", test_fraction = 0 }}
model.layers = [
  {{ kind = "dense", units = 64, activation = "relu" }},
  {{ kind = "dense", units = 2 }},
]
train = {{ clients_per_round = 100, batch_size = 2 }}
evaluate.every = 0
"""
ROWS = [([row % 2 + at / 8 for at in range(FEATURES)], row % 2) for row in range(EXAMPLES)]


def field(number: int, content: bytes) -> bytes:
    """A Protocol Buffers field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def serialize(features: list[float], label: int) -> bytes:
    lists = {
        b"x": field(2, field(1, struct.pack(f"<{FEATURES}f", *features))),
        b"label": field(3, field(1, bytes([label]))),
    }
    return field(1, b"".join(field(1, field(1, key) + field(2, lists[key])) for key in lists))


def write_sqlite(path: Path, clients: int) -> None:
    """With no index, which is the harder case."""
    records = [serialize(*row) for row in ROWS]
    with sqlite3.connect(path) as database:
        database.execute("CREATE TABLE examples (split_name, client_id, serialized_example_proto)")
        database.execute("CREATE TABLE client_metadata (client_id, split_name, num_examples)")
        database.executemany(
            "INSERT INTO examples VALUES ('train', ?, ?)",
            ((f"c{client}", record) for client in range(clients) for record in records),
        )
        database.executemany(
            "INSERT INTO client_metadata VALUES (?, 'train', ?)",
            ((f"c{client}", EXAMPLES) for client in range(clients)),
        )


def write_hdf5(path: Path, clients: int) -> None:
    with importlib.import_module("h5py").File(path, "w") as file:
        examples = file.create_group("examples")
        first = examples.create_group("c0")
        first["x"], first["label"] = zip(*ROWS, strict=True)
        for client in range(1, clients):
            examples.copy(first, f"c{client}")


def write_folder(path: Path, clients: int) -> None:
    header = "".join(f"x{at}," for at in range(FEATURES)) + "label\n"
    text = header + "".join(f"{','.join(map(str, x))},{y}\n" for x, y in ROWS)
    path.mkdir()
    for client in range(clients):
        (path / f"c{client}.csv").write_text(text, encoding="utf-8")


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "tff_sqlite": write_sqlite,
    "tff_hdf5": write_hdf5,
    "csv": write_folder,
}


def measure(hansa: str, format: str, clients: int) -> tuple[float, float]:
    """The median round in milliseconds, and the peak in megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts from its parent's size, so the parent must stay small.
        with multiprocessing.Pool(1) as writer:
            writer.apply(WRITERS[format], (Path(folder, "clients"), clients))
        experiment = Path(folder, "population.toml")
        experiment.write_text(EXPERIMENT.format(format=format), encoding="utf-8")
        run = train([hansa, "train", experiment], usable_cores(), THREADS)
    return 1e3 * statistics.median(run.round_seconds), run.peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hansa", default="build/bin/hansa", help="the program to measure")
    parser.add_argument("--clients", type=int, default=1_000_000, help="the larger population")
    parser.add_argument(
        "--formats",
        nargs="+",
        choices=WRITERS,
        default=["tff_sqlite"],
        help="tff_hdf5 needs h5py; it and csv each write several GB (default: tff_sqlite)",
    )
    options = parser.parse_args()
    print(f"100 clients a round, of 10,000 and of {options.clients:,}, at {THREADS} threads.\n")
    print_header("Format", "Small (ms)", "Large (ms)", "Ratio", "Small (MB)", "Large (MB)")
    for format in options.formats:
        small_time, small_peak = measure(options.hansa, format, 10_000)
        large_time, large_peak = measure(options.hansa, format, options.clients)
        times = (f"{value:.2f}" for value in (small_time, large_time, large_time / small_time))
        print_row(format, *times, f"{small_peak:.0f}", f"{large_peak:.0f}")
    print()


if __name__ == "__main__":
    main()
