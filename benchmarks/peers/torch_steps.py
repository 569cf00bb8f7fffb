"""What the PyTorch peers share: their settings, a lean optimizer, and a client's work."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers.job import Job, Table
from benchmarks.peers.torch_model import cross_entropy

# Below this, oneDNN's conversions cost a dense layer more than its products gain.
ONEDNN_WEIGHTS = 100_000


def choose_device(job: Job) -> torch.device:
    """Also sets PyTorch to its fastest in full float32."""
    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch.device("cpu" if job.gpu is None else f"cuda:{job.gpu}")


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def compiled(function: Any, **options: Any) -> Any:
    """`torch.compile`, which would silently write scalar code if its trial of vectors failed."""
    from torch._inductor import cpu_vec_isa

    # It does fail in conda-forge's build, where the generated code does not find this library.
    if (sleef := Path(sys.base_prefix, "lib", "libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}"
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile cannot use vector instructions here")
    return torch.compile(function, **options)


class OneDnnLinear(nn.Linear):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return torch._C._nn.mkldnn_linear(x.to_mkldnn(), self.weight, self.bias).to_dense()


def take_onednn(network: nn.Module) -> None:
    """For the large dense layers, which are otherwise MKL's. Convolutions and LSTMs have it."""
    for module in network.modules():
        if isinstance(module, nn.Linear) and module.weight.numel() >= ONEDNN_WEIGHTS:
            module.__class__ = OneDnnLinear


class Optimizer:
    """PyTorch's fused kernels, without the bookkeeping of `torch.optim` in each step."""

    def __init__(self, table: Table, weights: list[Tensor]) -> None:
        self._table, self._weights, self._steps = table, weights, 0
        slots = 2 if table["kind"] == "adam" else int("momentum" in table)
        self._slots = [[torch.zeros_like(weight) for weight in weights] for _ in range(slots)]
        self._count = torch.zeros((), device=weights[0].device)

    def restart(self) -> None:
        self._steps = 0
        if self._table["kind"] == "adam":
            torch._foreach_zero_([*self._slots[0], *self._slots[1]])

    def step(self, gradients: list[Tensor]) -> None:
        """Each gradient has its weight's layout."""
        tensors, rate = (self._weights, gradients, *self._slots), self._table["learning_rate"]
        usual = {"lr": rate, "weight_decay": 0.0, "maximize": False}
        self._steps += 1
        if self._table["kind"] == "adam":
            counts = [self._count.fill_(self._steps)] * len(gradients)
            adam = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-7, "amsgrad": False}
            torch._fused_adam_(*tensors, [], counts, **adam, **usual)
        elif self._slots:
            sgd = {"momentum": self._table["momentum"], "dampening": 0.0, "nesterov": False}
            torch._fused_sgd_(*tensors, is_first_step=self._steps == 1, **sgd, **usual)
        else:
            torch._foreach_add_(*tensors, alpha=-rate)


def loss_of(network: nn.Module, job: Job) -> Callable[[Tensor, Tensor], Tensor]:
    def loss(x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(network(x), y)

    if job.train["precision"] == "bfloat16":
        loss = torch.autocast("cpu", torch.bfloat16)(loss)
    return compiled(loss, dynamic=False) if job.form == "compile" else loss


class Trainer:
    """One model and one optimizer serve every client."""

    def __init__(self, network: nn.Module, job: Job) -> None:
        self.weights = [x for x in network.state_dict().values() if x.is_floating_point()]
        self._trained = [weight for weight in network.parameters() if weight.requires_grad]
        self._optimizer = Optimizer(job.optimizer, [weight.data for weight in self._trained])
        self._loss = loss_of(network, job)

    def train(self, server: list[Tensor], x: Iterable[Tensor], y: Iterable[Tensor]) -> None:
        """Leaves the result in `weights`. `x` and `y` are by step."""
        torch._foreach_copy_(self.weights, server)
        self._optimizer.restart()
        for batch in zip(x, y, strict=True):
            self._loss(*batch).backward()
            self._optimizer.step([weight.grad for weight in self._trained])
            for weight in self._trained:
                weight.grad = None
