"""A loop that resumes, its sampler, its managers, and a process that takes clients' sizes."""

import asyncio
import collections
import csv
import pathlib
import tempfile

import numpy as np
import tensorflow as tf


def make_process(tff):
    @tff.tensorflow.computation(np.int64)
    def make_dataset(size):
        return tf.data.Dataset.range(size)

    @tff.tensorflow.computation(tff.SequenceType(np.int64))
    def add_up(dataset):
        return dataset.reduce(np.int64(0), lambda total, number: total + number)

    @tff.federated_computation(
        tff.FederatedType(np.int64, tff.SERVER),
        tff.FederatedType(tff.SequenceType(np.int64), tff.CLIENTS),
    )
    def next_fn(state, datasets):
        total = tff.federated_sum(tff.federated_map(add_up, datasets))
        return total, collections.OrderedDict(
            train=collections.OrderedDict(now=total, before=state)
        )

    initialize = tff.federated_computation(lambda: tff.federated_value(np.int64(0), tff.SERVER))
    return tff.simulation.compose_dataset_computation_with_iterative_process(
        make_dataset, tff.templates.IterativeProcess(initialize, next_fn)
    )


def results(tff):
    # TFF's loop takes the thread's event loop.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    process = make_process(tff)
    sample = tff.simulation.build_uniform_sampling_fn(range(1, 30), random_seed=3)
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        states = tff.program.FileProgramStateManager(folder / "state", keep_total=3)
        for rounds in (5, 8):
            timeless = tff.program.FilteringReleaseManager(
                tff.program.CSVFileReleaseManager(folder / "metrics.csv"),
                lambda path: "time" not in path[0],
            )
            state = tff.simulation.run_training_process(
                process,
                lambda round_num: sample(round_num, 4),
                rounds,
                evaluation_fn=lambda state, data: {"sum": state + data},
                evaluation_selection_fn=lambda round_num: round_num,
                rounds_per_evaluation=3,
                program_state_manager=states,
                rounds_per_saving_program_state=2,
                metrics_managers=[timeless],
            )
        with (folder / "metrics.csv").open(newline="") as lines:
            rows = [",".join(row) for row in csv.reader(lines)]
        versions = loop.run_until_complete(states.get_versions())
    return {
        "type": str(process.next.type_signature),
        "state": state,
        "csv": "\n".join(rows),
        "versions": versions,
    }
