"""Fits a line in a loop of its own, which crashes once, resumes, and logs each round once."""

import argparse
import collections
import pathlib
import tempfile

import numpy as np

import hansa as tff

WEIGHTS = tff.TensorType(np.float32, [2])
BATCH = collections.OrderedDict(x=(np.float32, [None]), y=(np.float32, [None]))


@tff.local_computation(WEIGHTS, BATCH)
def client_step(weights, batch):
    def loss_of(line):
        error = line[0] * batch["x"] + line[1] - batch["y"]
        return (error * error).mean()

    loss, gradient = tff.value_and_grad(loss_of)(weights)
    return weights - 0.2 * gradient, loss


@tff.federated_computation
def initialize():
    return tff.federated_value(np.zeros(2, np.float32), tff.SERVER)


@tff.federated_computation(tff.type_at_server(WEIGHTS), tff.type_at_clients(BATCH))
def next_fn(weights, batches):
    means = tff.federated_mean(
        tff.federated_map(client_step, (tff.federated_broadcast(weights), batches))
    )
    return means[0], collections.OrderedDict(loss=means[1])


def train(folder, rounds, crash_in=None):
    random = np.random.default_rng(0)
    clients = [{"x": x, "y": 3 * x - 1} for x in random.normal(size=(100, 8)).astype(np.float32)]
    sample = tff.simulation.build_uniform_sampling_fn(clients, random_seed=1)

    def select(round_num):
        if round_num == crash_in:
            raise InterruptedError(f"a crash in round {round_num}")
        return sample(round_num, 10)

    return tff.simulation.run_training_process(
        tff.templates.IterativeProcess(initialize, next_fn),
        select,
        rounds,
        program_state_manager=tff.program.FileProgramStateManager(folder / "state"),
        rounds_per_saving_program_state=5,
        metrics_managers=[
            tff.program.CSVFileReleaseManager(folder / "metrics.csv"),
            tff.program.TensorBoardReleaseManager(folder / "events"),
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="train for fewer rounds")
    rounds = 12 if parser.parse_args().short else 100
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        try:
            train(folder, rounds, crash_in=8)
        except InterruptedError as crash:
            print(f"After {crash}, the run goes on from round 5.")
        slope, offset = train(folder, rounds)
        rows = len((folder / "metrics.csv").read_text().splitlines()) - 1
        print(f"y = {slope:.2f} x {offset:+.2f}; metrics.csv has {rows} rows for {rounds} rounds")


if __name__ == "__main__":
    main()
