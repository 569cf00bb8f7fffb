"""States in files of format version 1, which a Hansa that wrote that version saved.

Each is what one round on `CLIENTS` made of the first state of the process with the file's name.
"""

import asyncio
import pathlib

import numpy as np

import hansa

FOLDER = pathlib.Path(__file__).parent / "samples" / "processes"
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
CLIENTS = [[{"x": X * scale, "y": np.array([0, 1, 1, 0])}] for scale in (1, 2, -1)]


def load(name, structure):
    manager = hansa.program.FileProgramStateManager(FOLDER, f"{name}_")
    return asyncio.run(manager.load_latest(structure))[0]


def resume(make, clients=CLIENTS):
    """The saved state of the process that `make` builds, and the output of the next round."""
    process = make()
    state = load(make.__name__, process.initialize())
    return state, process.next(state, clients)


def this_round_and_all(output):
    metrics = output.metrics["client_work"]["eval"]
    return metrics["current_round_metrics"], metrics["total_rounds_metrics"]
