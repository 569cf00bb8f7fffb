"""Federated averaging with `torch.func.vmap` over a round's clients, and a loop over batches.

The data stays on the device. It computes no training metrics.
"""

import torch
from torch import Tensor, func

from benchmarks.peers.clock import Clock
from benchmarks.peers.job import read_job
from benchmarks.peers.torch_model import cross_entropy, make_network, test_loss
from benchmarks.peers.torch_steps import Optimizer, choose_device, wait_for

Tensors = dict[str, Tensor]


def main() -> None:
    job = read_job(__doc__)
    device = choose_device(job)
    x, y = (torch.from_numpy(part).flatten(0, 1).to(device) for part in (job.x, job.y))
    y, network = y.long(), make_network(job, channels_last=False).to(device)
    server = network.state_dict()

    def loss(weights: Tensors, buffers: Tensors, x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(func.functional_call(network, (weights, buffers), x), y)

    gradients = func.vmap(func.grad(loss), randomness="different")
    clients = job.train["clients_per_round"]
    weights, buffers = (
        {name: one.new_empty(clients, *one.shape) for name, one in named}
        for named in (network.named_parameters(), network.named_buffers())
    )
    optimizer = Optimizer(job.optimizer, list(weights.values()))

    def one_round(number: int) -> None:
        for name, stacked in (weights | buffers).items():
            stacked.copy_(server[name])
        optimizer.restart()
        for rows in torch.from_numpy(job.batches(number)).to(device).unbind(1):
            steps = gradients(weights, buffers, x[rows], y[rows])
            optimizer.step([step.contiguous() for step in steps.values()])
        # The clients have one size, so they have one weight.
        for name, stacked in (weights | buffers).items():
            if stacked.is_floating_point():
                torch.mean(stacked, 0, out=server[name])
        wait_for(device)

    Clock(job).run(one_round, lambda: test_loss(network, job))


if __name__ == "__main__":
    main()
