"""Federated averaging in hand-written JAX. It computes no training metrics.

In the form "steps" each step is one compiled call, since XLA's convolutions can be ten times slower
inside a loop. In "scan" and "vmap" the whole round is one, with that over its clients. The data
stays on the device.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.peers.clock import Clock
from benchmarks.peers.jax_model import Tree, loss
from benchmarks.peers.job import Job, read_job

# From the server's weights, all examples and the round's batches to the server's next weights.
Round = Callable[[Tree, Tree, Tree], Tree]
MOST_UNROLLED_STEPS = 2


def first_state(job: Job, weights: Tree) -> Tree:
    slots = 2 if job.optimizer["kind"] == "adam" else 1 if "momentum" in job.optimizer else 0
    zeros = [[jnp.zeros_like(weight) for weight in weights] for _ in range(slots)]
    return [weight + 0 for weight in weights], zeros, jnp.int32(0)


def step(job: Job, state: Tree, data: Tree, rows: Tree) -> Tree:
    weights, slots, count = state
    # This is faster than gathering the round's examples first.
    batch = (part.at[rows].get(mode="promise_in_bounds") for part in data)
    key = jax.random.key(rows[0] + count, impl="rbg")
    steps, statistics = jax.grad(partial(loss, job), has_aux=True)(weights, *batch, key)
    rate, count = job.optimizer["learning_rate"], count + 1
    if len(slots) == 1:
        steps = jax.tree.map(lambda v, g: job.optimizer["momentum"] * v + g, slots[0], steps)
        slots = [steps]
    elif len(slots) == 2:
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, slots[0], steps)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, slots[1], steps)
        steps = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + 1e-7), means, squares)
        rate, slots = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count), [means, squares]
    weights = jax.tree.map(lambda w, s: w - rate * s, weights, steps)
    return [statistics.get(at, weight) for at, weight in enumerate(weights)], slots, count


def by_steps(job: Job) -> Round:
    begin = jax.jit(partial(first_state, job))
    one_step = jax.jit(partial(step, job), donate_argnums=0)
    zeros = jax.jit(partial(jax.tree.map, jnp.zeros_like))
    share = 1 / job.train["clients_per_round"]
    add = jax.jit(partial(jax.tree.map, lambda total, w: total + share * w), donate_argnums=0)

    def one_round(server: Tree, data: Tree, batches: Tree) -> Tree:
        mean = zeros(server)
        for own in batches:
            state = begin(server)
            for rows in own:
                state = one_step(state, data, rows)
            mean = add(mean, state[0])
        return mean

    return one_round


def whole_round(job: Job, server: Tree, data: Tree, batches: Tree) -> Tree:
    def client(own: Tree) -> Tree:
        def body(state: Tree, rows: Tree) -> Tree:
            return step(job, state, data, rows), None

        unroll = job.form == "scan" and len(own) <= MOST_UNROLLED_STEPS
        return lax.scan(body, first_state(job, server), own, unroll=unroll)[0][0]

    def add(sums: Tree, own: Tree) -> Tree:
        return jax.tree.map(jnp.add, sums, client(own)), None

    # The clients have one size, so they have one weight.
    if job.form == "vmap":
        return [weight.mean(axis=0) for weight in jax.vmap(client)(batches)]
    sums = lax.scan(add, jax.tree.map(jnp.zeros_like, server), batches)[0]
    return [total / len(batches) for total in sums]


def main() -> None:
    job = read_job(__doc__)
    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if job.gpu is not None:
        jax.config.update("jax_platforms", None)
        jax.config.update("jax_default_device", jax.devices("gpu")[job.gpu])
    data = [jnp.asarray(part.reshape(-1, *part.shape[2:])) for part in (job.x, job.y)]
    server = [jnp.asarray(weight) for weight in job.weights]
    jax.block_until_ready([data, server])
    whole: Round = jax.jit(partial(whole_round, job), donate_argnums=0)
    compiled = by_steps(job) if job.form == "steps" else whole

    def one_round(number: int) -> None:
        nonlocal server
        server = jax.block_until_ready(compiled(server, data, job.batches(number)))

    mean_loss = jax.jit(partial(loss, job))
    Clock(job).run(one_round, lambda: job.test_loss(lambda x, y: mean_loss(server, x, y)[0]))


if __name__ == "__main__":
    main()
