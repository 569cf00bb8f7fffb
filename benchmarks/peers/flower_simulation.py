"""Starts one of Flower's simulations, on loopback only."""

import os
from collections.abc import Callable
from typing import Any

import flwr
import ray._private.node

from benchmarks.peers.job import Array, Table


def simulate(
    make_client: Callable[[Any], Any],
    first: list[Array],
    sizes: Table,
    engine: str,
    cpus: int,
    **hooks: Any,
) -> None:
    """`sizes` has the rounds, the population and the cohort. `hooks` are those of `FedAvg`."""
    # Even with no dashboard and no usage reports, that process would ask the clouds' metadata
    # services where it runs, and report that reports are off.
    ray._private.node.Node.start_api_server = lambda *_, **__: None
    rounds, population = sizes["rounds"], sizes["population"]
    strategy = flwr.server.strategy.FedAvg(
        fraction_fit=0,
        min_fit_clients=sizes["cohort"],
        fraction_evaluate=0,
        min_evaluate_clients=0,
        min_available_clients=population,
        initial_parameters=flwr.common.ndarrays_to_parameters(first),
        **hooks,
    )
    config = flwr.server.ServerConfig(num_rounds=rounds)
    resources = {"num_cpus": cpus, "num_gpus": 0.0}
    ray_arguments = {
        "num_cpus": len(os.sched_getaffinity(0)),
        "include_dashboard": False,
        "log_to_driver": False,
        "object_store_memory": (100 << 20) + 8 * sizes["cohort"] * sum(x.nbytes for x in first),
        "_node_ip_address": "127.0.0.1",
    }
    if engine == "start_simulation":
        flwr.simulation.start_simulation(
            client_fn=make_client,
            num_clients=population,
            client_resources=resources,
            config=config,
            strategy=strategy,
            ray_init_args=ray_arguments,
        )
        return
    parts = flwr.server.ServerAppComponents(strategy=strategy, config=config)
    flwr.simulation.run_simulation(
        flwr.server.ServerApp(server_fn=lambda _: parts),
        flwr.client.ClientApp(client_fn=make_client),
        population,
        backend_config={"client_resources": resources, "init_args": ray_arguments},
    )
