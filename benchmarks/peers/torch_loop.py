"""Federated averaging as a careful PyTorch user would write it.

One model and one optimizer serve every client, there is no DataLoader, and unlike Hansa it computes
no training metrics and looks for no NaN.
"""

import torch

from benchmarks.peers.job import Clock, read_job
from benchmarks.peers.torch_model import Network, choose_device, make_optimizer, wait_for


def main() -> None:
    job = read_job(__doc__)
    device = choose_device(job)
    x, y = torch.from_numpy(job.x).to(device), torch.from_numpy(job.y).to(device).long()
    model = Network(job).to(device)
    optimizer = make_optimizer(job.optimizer, model.parameters())
    weights = [parameter.data for parameter in model.parameters()]
    server = [weight.clone() for weight in weights]

    clock = Clock(job)
    for number in range(job.rounds):
        cohort = job.cohort(number)
        sums = [torch.zeros_like(weight) for weight in weights]
        for client in cohort:
            torch._foreach_copy_(weights, server)
            optimizer.state.clear()
            own_x, own_y = x[client], y[client]
            for rows in torch.randperm(len(own_x), device=device).split(job.train["batch_size"]):
                optimizer.zero_grad()
                model.loss(own_x[rows], own_y[rows]).backward()
                optimizer.step()
            # The clients have one size, so they have one weight.
            torch._foreach_add_(sums, weights, alpha=1 / len(cohort))
        server = sums
        wait_for(device)
        clock.round_done()
    torch._foreach_copy_(weights, server)
    clock.finish(model.test_loss(job))


if __name__ == "__main__":
    main()
