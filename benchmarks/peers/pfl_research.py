"""Federated averaging in pfl-research, on PyTorch, with its evaluation on clients turned off."""

from collections.abc import Iterable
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
from torch import Tensor

from benchmarks.peers.job import Clock, read_job
from benchmarks.peers.torch_model import Network, make_optimizer


class QuietNetwork(Network):
    def metrics(self, x: Tensor, y: Tensor) -> dict[str, Any]:
        return {}


class Timer(TrainingProcessCallback):  # type: ignore[misc]
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Metrics]:
        self._clock.round_done()
        return False, Metrics()


def main() -> None:
    job = read_job(__doc__)
    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)
    x, y = torch.from_numpy(job.x), torch.from_numpy(job.y).long()
    network = QuietNetwork(job)
    clients = (client for number in range(job.rounds) for client in job.cohort(number))

    def dataset(client: int) -> Dataset:
        order = torch.randperm(x.shape[1])
        return Dataset((x[client][order], y[client][order]), user_id=str(client))

    def local_optimizer(parameters: Iterable[Tensor], **_: Any) -> torch.optim.Optimizer:
        return make_optimizer(job.optimizer, parameters)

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
            local_num_epochs=1,
            local_learning_rate=job.optimizer["learning_rate"],
            local_batch_size=job.train["batch_size"],
        ),
        model_eval_params=NNEvalHyperParams(local_batch_size=None),
        callbacks=[Timer(clock)],
        send_metrics_to_platform=False,
    )
    clock.finish(network.test_loss(job))


if __name__ == "__main__":
    main()
