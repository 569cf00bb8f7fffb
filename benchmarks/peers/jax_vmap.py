"""Federated averaging in hand-written JAX, with the whole round compiled: `vmap` over clients, and
`scan` over batches. The data stays on the device. It computes no training metrics.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.peers.jax_model import Tree, loss
from benchmarks.peers.job import Clock, Job, read_job


def whole_round(job: Job, server: Tree, x: Tree, y: Tree, batches: Tree) -> Tree:
    def step(weights: Tree, rows: Tree) -> Tree:
        # This is faster than gathering the round's examples first, or than unrolling.
        batch = (part.at[rows].get(mode="promise_in_bounds") for part in (x, y))
        gradients = jax.grad(partial(loss, job))(weights, *batch)
        return jax.tree.map(lambda w, g: w - job.plain_rate * g, weights, gradients), None

    def client(own: Tree) -> Tree:
        return lax.scan(step, server, own)[0]

    # The clients have one size, so they have one weight.
    return [weight.mean(axis=0) for weight in jax.vmap(client, in_axes=1)(batches)]


def main() -> None:
    job = read_job(__doc__)
    if any(layer["kind"] == "dropout" for layer in job.layers):
        raise ValueError("this peer has no dropout")
    jax.config.update("jax_default_matmul_precision", "highest")
    if job.gpu is not None:
        jax.config.update("jax_platforms", None)
        jax.config.update("jax_default_device", jax.devices("gpu")[job.gpu])
    x, y = (jnp.asarray(part.reshape(-1, *part.shape[2:])) for part in (job.x, job.y))
    server = [jnp.asarray(weight) for weight in job.weights]
    compiled = jax.jit(partial(whole_round, job), donate_argnums=0)
    jax.block_until_ready([x, y, server])

    clock = Clock(job)
    for number in range(job.rounds):
        server = jax.block_until_ready(compiled(server, x, y, job.batches(number)))
        clock.round_done()
    mean_loss = jax.jit(partial(loss, job))
    clock.finish(job.test_loss(lambda x, y: float(mean_loss(server, x, y))))


if __name__ == "__main__":
    main()
