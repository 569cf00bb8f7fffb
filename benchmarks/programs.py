"""The programs that a contest can run, and the workloads that each can take."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workloads import Workload

RECURRENT = {"lstm", "gru"}


@dataclass(frozen=True)
class Program:
    # A ratio is against the fastest program of a family.
    family: str
    # Its Python, a package that it must have there, and the module in peers/.
    environment: str
    package: str
    module: str
    form: str = ""
    takes: Callable[[Workload], bool] = lambda _: True
    # It starts servers and processes of its own, and so runs in namespaces that have only loopback.
    is_isolated: bool = False


def trains_plainly(work: Workload) -> bool:
    return not work.evaluates and work.precision == "float32"


def has_layers(work: Workload) -> bool:
    return "unet3d" not in work.kinds


def torch_form(form: str, takes: Callable[[Workload], bool]) -> Program:
    return Program("PyTorch", "torch", "torch", "torch_loop", form, takes)


def jax_form(form: str) -> Program:
    return Program(
        "JAX", "jax", "jax", "jax_loop", form, lambda w: trains_plainly(w) and has_layers(w)
    )


def has_dense_products(work: Workload) -> bool:
    return sum(layer["kind"] == "dense" for layer in work.layers) > 1


def stacks(work: Workload) -> bool:
    """PyTorch's recurrent layers have no rule for `vmap`."""
    return trains_plainly(work) and work.cohort > 1 and not work.kinds & RECURRENT


def is_sequential(work: Workload) -> bool:
    return trains_plainly(work) and has_layers(work) and "residual" not in work.kinds


def fits_pfl(work: Workload) -> bool:
    """It does not average batch norms' statistics."""
    return trains_plainly(work) and has_layers(work) and "batch_norm" not in work.kinds


HANSA = Program("Hansa", "hansa", "hansa", "hansa_run", "layers")
# Hansa with the peers' PyTorch module, which may take only a little longer than with layers.
CONVERTED = Program("Hansa", "torch", "torch", "hansa_run", "module", has_layers)

PEERS = {
    "torch": torch_form("", lambda _: True),
    "torch-nchw": torch_form("nchw", lambda work: bool(work.kinds & {"conv2d", "unet3d"})),
    "torch-onednn": torch_form("onednn", has_dense_products),
    # The compiler leaves recurrent layers as they are.
    "torch-compile": torch_form("compile", lambda work: not work.kinds & RECURRENT),
    "torch-vmap": Program("PyTorch", "torch", "torch", "torch_vmap", takes=stacks),
    "jax-steps": jax_form("steps"),
    "jax-scan": jax_form("scan"),
    "jax-vmap": jax_form("vmap"),
    "pfl": Program("pfl", "pfl", "pfl", "pfl_research", takes=fits_pfl),
    "flower": Program("Flower", "flower", "flwr", "flower_fed_avg", "", trains_plainly, True),
    "tff": Program("TFF", "tff", "tensorflow_federated", "tff_fed_avg", "", is_sequential, True),
    "hansa-converted": CONVERTED,
}
