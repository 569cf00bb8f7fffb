"""Federated averaging in hand-written JAX: one `jit` call per step or one `scan` per client,
whichever a trial before the first round finds faster. It computes no training metrics.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers.jax_model import Tree, loss
from benchmarks.peers.job import Array, Clock, Job, read_job


def first_state(job: Job, weights: Tree, seed: Tree) -> Tree:
    slots = 2 if job.optimizer["kind"] == "adam" else 1 if "momentum" in job.optimizer else 0
    zeros = [[jnp.zeros_like(weight) for weight in weights] for _ in range(slots)]
    return [weight + 0 for weight in weights], zeros, jnp.int32(0), seed + 0


def step(job: Job, state: Tree, x: Tree, y: Tree) -> Tree:
    weights, slots, count, seed = state
    key = jax.random.fold_in(jax.random.key(seed, impl="rbg"), count)
    steps = jax.grad(partial(loss, job))(weights, x, y, key)
    rate, count = job.optimizer["learning_rate"], count + 1
    if len(slots) == 1:
        steps = jax.tree.map(lambda v, g: job.optimizer["momentum"] * v + g, slots[0], steps)
        slots = [steps]
    elif len(slots) == 2:
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, slots[0], steps)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, slots[1], steps)
        steps = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + 1e-7), means, squares)
        rate, slots = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count), [means, squares]
    return jax.tree.map(lambda w, s: w - rate * s, weights, steps), slots, count, seed


# From the server's weights, the sum so far, shuffled examples and a seed to the next sum.
Client = Callable[[Tree, Tree, Array, Array, Any], Tree]


def client_by_steps(job: Job) -> Client:
    size = job.train["batch_size"]
    begin = jax.jit(partial(first_state, job))
    one_step = jax.jit(partial(step, job), donate_argnums=0)
    add = jax.jit(partial(jax.tree.map, jnp.add), donate_argnums=0)

    def client(server: Tree, sums: Tree, x: Array, y: Array, seed: Any) -> Tree:
        state = begin(server, seed)
        for start in range(0, len(x), size):
            state = one_step(state, x[start : start + size], y[start : start + size])
        return add(sums, state[0])

    return client


def client_by_scan(job: Job) -> Client:
    size = job.train["batch_size"]

    def client(server: Tree, sums: Tree, x: Tree, y: Tree, seed: Tree) -> Tree:
        state, whole = first_state(job, server, seed), len(x) // size * size
        batches = [part[:whole].reshape(whole // size, size, *part.shape[1:]) for part in (x, y)]
        state = lax.scan(lambda now, batch: (step(job, now, *batch), None), state, batches)[0]
        if whole < len(x):
            state = step(job, state, x[whole:], y[whole:])
        return jax.tree.map(jnp.add, sums, state[0])

    compiled: Client = jax.jit(client, donate_argnums=1)
    return compiled


def trial_seconds(job: Job, client: Client, server: Tree) -> float:
    # Within a scan, XLA's convolutions can be ten times slower, so those get a short trial.
    has_convolution = any(layer["kind"] == "conv2d" for layer in job.layers)
    examples = 2 * job.train["batch_size"] if has_convolution else None
    seconds = []
    for _ in range(2 if has_convolution else 6):
        sums, start = jax.tree.map(jnp.zeros_like, server), time.perf_counter()
        x, y = job.x[0, :examples], job.y[0, :examples]
        jax.block_until_ready(client(server, sums, x, y, np.int32(0)))
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    job = read_job(__doc__)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    server = [jnp.asarray(weight) for weight in job.weights]
    ways = [client_by_steps(job), client_by_scan(job)]
    client = min(ways, key=lambda way: trial_seconds(job, way, server))
    random = np.random.default_rng(0)

    clock = Clock(job)
    for number in range(job.rounds):
        cohort = job.cohort(number)
        sums = jax.tree.map(jnp.zeros_like, server)
        for index in cohort:
            order = random.permutation(job.x.shape[1])
            seed = np.int32(number * len(job.x) + index)
            sums = client(server, sums, job.x[index][order], job.y[index][order], seed)
        server = jax.block_until_ready([total / len(cohort) for total in sums])
        clock.round_done()
    mean_loss = jax.jit(partial(loss, job))
    clock.finish(job.test_loss(lambda x, y: float(mean_loss(server, x, y))))


if __name__ == "__main__":
    main()
