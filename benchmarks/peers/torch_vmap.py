"""Federated averaging with `torch.func.vmap` over a round's clients, and a loop over batches.

The data stays on the device. It computes no training metrics.
"""

import torch
from torch import Tensor, func, nn

from benchmarks.peers.job import Clock, read_job
from benchmarks.peers.torch_model import Network, choose_device, wait_for


def main() -> None:
    job = read_job(__doc__)
    device = choose_device(job)
    x, y = (torch.from_numpy(part).flatten(0, 1).to(device) for part in (job.x, job.y))
    y, model = y.long(), Network(job).to(device, memory_format=torch.contiguous_format)
    server = {name: parameter.data for name, parameter in model.named_parameters()}

    def loss(weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(func.functional_call(model, weights, x), y)

    gradients = func.vmap(func.grad(loss), randomness="different")
    clock = Clock(job)
    for number in range(job.rounds):
        batches = torch.from_numpy(job.batches(number)).to(device)
        clients = batches.shape[1]
        stacked = {name: one.expand(clients, *one.shape).clone() for name, one in server.items()}
        for rows in batches:
            steps = gradients(stacked, x[rows], y[rows])
            torch._foreach_add_([*stacked.values()], [*steps.values()], alpha=-job.plain_rate)
        # The clients have one size, so they have one weight.
        for name, weight in server.items():
            torch.mean(stacked[name], 0, out=weight)
        wait_for(device)
        clock.round_done()
    clock.finish(model.test_loss(job))


if __name__ == "__main__":
    main()
