"""Federated averaging in pfl-research, on PyTorch, with its evaluation on clients turned off."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from torch import Tensor, nn

from benchmarks.peers.clock import Clock
from benchmarks.peers.job import read_job
from benchmarks.peers.torch_model import cross_entropy, make_network, test_loss
from benchmarks.peers.torch_steps import choose_device


class QuietNetwork(nn.Sequential):  # type: ignore[misc]
    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(self(x), y)

    def metrics(self, x: Tensor, y: Tensor) -> dict[str, Any]:
        return {}


class Timer(TrainingProcessCallback):  # type: ignore[misc]
    def __init__(self, clock: Clock, loss: Callable[[], float]) -> None:
        self._clock, self._loss = clock, loss

    def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Metrics]:
        self._clock.round_done(self._loss)
        return False, Metrics()


def main() -> None:
    job = read_job(__doc__)
    choose_device(job)
    x, y = torch.from_numpy(job.x), torch.from_numpy(job.y).long()
    network = QuietNetwork(make_network(job))
    clients = (int(client) for number in range(job.rounds) for client in job.cohort(number))

    def dataset(client: int) -> Dataset:
        order = torch.randperm(x.shape[1])
        return Dataset((x[client][order], y[client][order]), user_id=str(client))

    def local_optimizer(parameters: Iterable[Tensor], **_: Any) -> torch.optim.Optimizer:
        table, own = job.optimizer, [one for one in parameters if one.requires_grad]
        if table["kind"] == "adam":
            return torch.optim.Adam(own, table["learning_rate"], eps=1e-7, fused=True)
        return torch.optim.SGD(own, table["learning_rate"], table.get("momentum", 0))

    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    clock = Clock(job)
    FederatedAveraging().run(
        algorithm_params=NNAlgorithmParams(
            central_num_iterations=job.rounds,
            evaluation_frequency=job.rounds + 1,
            train_cohort_size=job.train["clients_per_round"],
            val_cohort_size=0,
        ),
        backend=SimulatedBackend(FederatedDataset(dataset, lambda: next(clients)), None),
        model=PyTorchModel(network, local_optimizer, torch.optim.SGD(trained, 1.0)),
        model_train_params=NNTrainHyperParams(
            local_num_epochs=job.train["local_epochs"],
            local_learning_rate=job.optimizer["learning_rate"],
            local_batch_size=job.train["batch_size"],
        ),
        model_eval_params=NNEvalHyperParams(local_batch_size=None),
        callbacks=[Timer(clock, lambda: test_loss(network, job))],
        send_metrics_to_platform=False,
    )
    clock.finish()


if __name__ == "__main__":
    main()
