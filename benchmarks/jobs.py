"""Writes a workload's files: an experiment that `hansa train` runs, and the job of all programs."""

import json
from pathlib import Path
from typing import Any

from benchmarks.examples import write_examples
from benchmarks.peers.job import Table
from benchmarks.workloads import Workload


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value)


def write_job(work: Workload, source: Path, folder: Path) -> Path:
    """Makes `experiment.toml` and the job in `folder`, and the examples beside it."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    data, arrays = write_examples(work, source, folder.parent / "examples")
    experiment: Table = {"seed": 1, "rounds": work.rounds, "train": work.train}
    experiment["evaluate"] = {"every": 1 if work.evaluates else 0, "per_client": "never"}
    if work.evaluates:
        experiment["train"] = {"algorithm": "fed_eval", "batch_size": 1, "local_steps": 1}
    if data:
        experiment |= {"data": data, "model": {"layers": work.layers}}
    lines = [f"{key} = {as_toml(value)}\n" for key, value in experiment.items()]
    (folder / "experiment.toml").write_text("".join(lines), encoding="utf-8")
    job = {"rounds": work.rounds, "layers": work.layers, "train": work.train}
    job |= {"evaluates": work.evaluates > 0, "arrays": str(arrays)}
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    return folder / "job.json"
