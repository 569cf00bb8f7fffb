"""Federated averaging in `start_simulation`, the faster of Flower's two, with a core for a client.

Its clients have the lean loop of the PyTorch peer, and a process keeps its model and its data.
"""

import dataclasses
import functools
import pickle
from typing import Any

import torch
from flwr.client import NumPyClient

from benchmarks.peers.clock import Clock
from benchmarks.peers.flower_simulation import simulate
from benchmarks.peers.job import Array, Job, Table, read_job
from benchmarks.peers.torch_model import make_network, test_loss
from benchmarks.peers.torch_steps import Trainer, choose_device


@functools.cache
def kept(pickled_job: bytes) -> tuple[Job, Trainer]:
    job = pickle.loads(pickled_job)
    choose_device(job)
    return job, Trainer(make_network(job), job)


class Client(NumPyClient):  # type: ignore[misc]
    def __init__(self, pickled_job: bytes, number: int) -> None:
        (self._job, self._trainer), self._number = kept(pickled_job), number

    def fit(self, parameters: list[Array], _: Table) -> tuple[Any, ...]:
        x, y = (torch.from_numpy(part[self._number]) for part in (self._job.x, self._job.y))
        train = self._job.train
        epochs = [torch.randperm(len(x)) for _ in range(train["local_epochs"])]
        rows = torch.cat(epochs).view(-1, train["batch_size"])
        self._trainer.train(list(map(torch.from_numpy, parameters)), x[rows], y[rows].long())
        return [weight.numpy() for weight in self._trainer.weights], len(x), {}


def main() -> None:
    job = read_job(__doc__)
    pickled_job = pickle.dumps(dataclasses.replace(job, threads=1))
    network = make_network(job)
    weights = Trainer(network, job).weights

    def make_client(context: Any) -> Any:
        # Ray would copy a class of `__main__` into each call, and with it an empty cache.
        from benchmarks.peers.flower_fed_avg import Client

        return Client(pickled_job, int(context.node_config["partition-id"])).to_client()

    def after_round(number: int, parameters: list[Array], _: Table) -> None:
        def loss() -> float:
            torch._foreach_copy_(weights, list(map(torch.from_numpy, parameters)))
            return test_loss(network, job)

        if number > 0:
            clock.round_done(loss)

    clock, cohort = Clock(job, isolated=True), job.train["clients_per_round"]
    sizes = {"rounds": job.rounds, "population": len(job.y), "cohort": cohort}
    first = [weight.numpy() for weight in weights]
    simulate(make_client, first, sizes, "start_simulation", 1, evaluate_fn=after_round)
    clock.finish()


if __name__ == "__main__":
    main()
