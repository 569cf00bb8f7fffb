"""Federated averaging as a careful PyTorch user would write it, and its inference.

There is no DataLoader, and unlike Hansa it computes no training metrics and looks for no NaN. Its
forms are "" (eager and channels-last), "nchw", "onednn" and "compile". For inference, batch norms
are folded and the compiler freezes the weights, once: a real run would pay for that in each round.
"""

import torch
from torch import Tensor, nn

from benchmarks.peers.clock import Clock
from benchmarks.peers.job import Array, Job, read_job
from benchmarks.peers.torch_model import make_network, test_loss
from benchmarks.peers.torch_steps import Trainer, choose_device, loss_of, take_onednn, wait_for


def fold_batch_norms(network: nn.Module) -> None:
    for stack in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for at in reversed(range(len(stack))):
            if isinstance(stack[at], nn.BatchNorm2d):
                stack[at - 1] = nn.utils.fuse_conv_bn_eval(stack[at - 1], stack.pop(at))


def infer(network: nn.Module, job: Job) -> None:
    fold_batch_norms(network.eval())
    if job.form != "nchw":
        network.to(memory_format=torch.channels_last)
    if job.form == "compile":
        from torch._inductor import config

        config.freezing = True
    loss = loss_of(network, job)

    def mean_loss(x: Array, y: Array) -> Tensor:
        return loss(torch.from_numpy(x), torch.from_numpy(y).long())

    losses: list[float] = []
    with torch.inference_mode():
        Clock(job).run(lambda _: losses.append(job.test_loss(mean_loss)), lambda: losses[-1])


def train(network: nn.Module, job: Job, device: torch.device) -> None:
    x, y = (torch.from_numpy(part).flatten(0, 1).to(device) for part in (job.x, job.y))
    y, trainer = y.long(), Trainer(network, job)
    server = [weight.clone() for weight in trainer.weights]

    def one_round(number: int) -> None:
        nonlocal server
        cohort = torch.from_numpy(job.batches(number)).to(device).long()
        sums = [torch.zeros_like(weight) for weight in server]
        for rows in cohort:
            own_x = x.index_select(0, rows.flatten()).split(rows.shape[1])
            trainer.train(server, own_x, y[rows])
            # The clients have one size, so they have one weight.
            torch._foreach_add_(sums, trainer.weights, alpha=1 / len(cohort))
        server = sums
        wait_for(device)

    def servers_loss() -> float:
        torch._foreach_copy_(trainer.weights, server)
        return test_loss(network, job)

    Clock(job).run(one_round, servers_loss)


def main() -> None:
    job = read_job(__doc__)
    device = choose_device(job)
    network = make_network(job, channels_last=job.form != "nchw").to(device)
    if job.form == "onednn":
        take_onednn(network)
    if job.evaluates:
        infer(network, job)
    else:
        train(network, job, device)


if __name__ == "__main__":
    main()
