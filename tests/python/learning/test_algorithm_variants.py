"""FedBuff, reconstruction, k-means and fine-tuning, each against NumPy, with no TensorFlow."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
import pytest

import hansa as tff
from hansa.learning import algorithms, layers, models, optimizers

BATCH = collections.OrderedDict(x=(np.float32, [None, 3]), y=(np.int32, [None]))
MODEL = models.sequential_model([layers.dense(4)], BATCH)
Weights = tuple[np.ndarray, np.ndarray]


def make_batches(seed: int, *sizes: int) -> list[dict[str, np.ndarray]]:
    random = np.random.default_rng(seed)
    return [
        {"x": random.normal(size=(n, 3)).astype("f4"), "y": random.integers(4, size=n, dtype="i4")}
        for n in sizes
    ]


def probabilities(weights: Weights, x: np.ndarray) -> Any:
    exponentials = np.exp(x.astype("f8") @ weights[0] + weights[1])
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def descend(weights: Weights, batches: Any, kernel_rate: float, bias_rate: float) -> Weights:
    for batch in batches:
        errors = (probabilities(weights, batch["x"]) - np.eye(4)[batch["y"]]) / len(batch["y"])
        weights = (
            weights[0] - kernel_rate * batch["x"].T @ errors,
            weights[1] - bias_rate * errors.sum(axis=0),
        )
    return weights


def losses(weights: Weights, batches: Any) -> Any:
    picked = [probabilities(weights, b["x"])[np.arange(len(b["y"])), b["y"]] for b in batches]
    return -np.log(np.concatenate(picked))


def trainable(weights: Any) -> Any:
    return tuple(weights.trainable.values())


def test_fed_buff_matches_numpy_over_stale_rounds() -> None:
    data = {name: make_batches(seed, 3, 2) for seed, name in enumerate("abc")}
    process = algorithms.build_fed_buff(
        MODEL, optimizers.build_sgdm(0.3), optimizers.build_sgdm(0.8)
    )
    seconds = {"a": 1, "b": 2, "c": 3}
    schedule = algorithms.FedBuffSchedule(
        data, lambda name, _: seconds[name], concurrency=3, buffer_size=2
    )
    state = process.initialize()
    versions = [trainable(state.global_model_weights)]
    for arrivals in ({"a": 0, "b": 0}, {"c": 1, "a": 0}, {"b": 1, "a": 0}):
        buffer = schedule.next(process.get_model_weights(state))
        assert dict(zip(buffer.client_ids, buffer.staleness, strict=True)) == arrivals
        state = process.next(state, buffer.client_data(data.__getitem__)).state

        kernel, bias = versions[-1]
        for name, staleness in arrivals.items():
            first = versions[-1 - staleness]
            last = descend(first, data[name], 0.3, 0.3)
            share = 0.8 / np.sqrt(1 + staleness) / 2
            kernel, bias = (
                kernel + share * (last[0] - first[0]),
                bias + share * (last[1] - first[1]),
            )
        versions.append((kernel, bias))
        for got, expected in zip(trainable(state.global_model_weights), versions[-1], strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-6)
    assert schedule.seconds == 4


def test_a_schedule_resumes_and_refuses_bad_input() -> None:
    def make(**changes: Any) -> Any:
        settings = {"concurrency": 5, "buffer_size": 2, **changes}
        trip = settings.pop("trip", lambda name, number: (int(name) + 1.0, number % 4 > 0))
        return algorithms.FedBuffSchedule(map(str, range(9)), trip, **settings)

    schedule = make()
    for step in range(6):
        resumed = make()
        resumed.set_state(schedule.get_state())
        ours, theirs = (each.next(np.float32(step)) for each in (schedule, resumed))
        assert repr(ours) == repr(theirs)
    assert max(ours.staleness) > 0
    with pytest.raises(ValueError, match="buffer_size"):
        make(buffer_size=10)
    with pytest.raises(ValueError, match="concurrency"):
        make(concurrency=-1)
    with pytest.raises(ValueError, match="cannot take nan"):
        make(trip=lambda *_: float("nan")).next(0.0)
    with pytest.raises(TypeError):
        schedule.set_state({"round": 1})


def test_reconstruction_matches_numpy() -> None:
    data = [make_batches(1, 3, 2, 4, 1), make_batches(2, 2, 5)]
    settings: dict[str, Any] = {
        "reconstruction_optimizer_fn": optimizers.build_sgdm(0.5),
        "dataset_split_fn": models.ReconstructionModel.build_dataset_split_fn(
            recon_epochs=2, split_dataset=True
        ),
        "roles": {"*.bias": "local"},
    }
    process = algorithms.build_fed_recon(
        MODEL, client_optimizer_fn=optimizers.build_sgdm(0.2), **settings
    )
    state = process.initialize()
    (kernel,) = trainable(state.global_model_weights)
    rebuilt = [descend((kernel, np.zeros(4)), batches[::2] * 2, 0, 0.5) for batches in data]
    trained = [descend(w, b[1::2], 0.2, 0)[0] for w, b in zip(rebuilt, data, strict=True)]
    (got,) = trainable(process.next(state, data).state.global_model_weights)
    np.testing.assert_allclose(got, np.average(trained, axis=0, weights=[3, 5]), atol=1e-6)

    evaluation = algorithms.build_fed_recon_eval(MODEL, **settings)
    ready = evaluation.set_model_weights(evaluation.initialize(), state.global_model_weights)
    metrics = evaluation.next(ready, data).metrics["client_work"]["eval"]["current_round_metrics"]
    each = [losses(w, b[1::2]) for w, b in zip(rebuilt, data, strict=True)]
    assert metrics["loss"] == pytest.approx(np.concatenate(each).mean(), rel=1e-5)


def test_kmeans_matches_numpy() -> None:
    random = np.random.default_rng(0)
    clients = [list(random.normal(size=(n, 2, 2)).astype("f4")) for n in (7, 0, 12)]
    points = np.array([point for client in clients for point in client])
    process = algorithms.build_fed_kmeans(5, (2, 2), random_seed=(1, 2))
    state = process.initialize()
    centroids, weights = state.global_model_weights, np.ones(5)
    for _ in range(2):
        nearest = ((points[:, None] - centroids) ** 2).sum(axis=(2, 3)).argmin(axis=1)
        sums = np.array([points[nearest == index].sum(axis=0) for index in range(5)])
        sums += weights[:, None, None] * centroids
        weights = weights + np.bincount(nearest, minlength=5)
        centroids = sums / weights[:, None, None]
        state, metrics = process.next(state, clients)
        np.testing.assert_allclose(state.global_model_weights, centroids, atol=1e-6)
        assert state.finalizer.tolist() == weights.tolist()
        assert metrics["client_work"] == {"num_examples": 19}
    with pytest.raises(ValueError, match="at least one cluster"):
        algorithms.build_fed_kmeans(0, (2,))
    with pytest.raises(TypeError, match="sum_aggregator"):
        algorithms.build_fed_kmeans(2, (2,), sum_aggregator=tff.aggregators.MeanFactory())


def test_fine_tuning_matches_numpy() -> None:
    def examples(batches: Any) -> list[Any]:
        return [{"x": x, "y": y} for b in batches for x, y in zip(b["x"], b["y"], strict=True)]

    clients = [(make_batches(seed, 4, 3), make_batches(seed + 9, seed)) for seed in (2, 3, 5)]
    sgd = optimizers.build_sgdm(0.4)
    evaluate = algorithms.build_personalization_eval_computation(
        MODEL,
        {
            "all": algorithms.FineTuning(sgd, batch_size=4, epochs=2),
            "bias": algorithms.FineTuning(sgd, batch_size=4, roles={"*.kernel": "frozen"}),
        },
    )
    weights = MODEL.initial_weights()
    result = evaluate(
        weights, [{"train_data": examples(a), "test_data": examples(b)} for a, b in clients]
    )
    order = np.argsort(result["baseline_metrics"]["examples"])
    first = trainable(weights)
    for name, epochs, rate in (("baseline_metrics", 0, 0), ("all", 2, 0.4), ("bias", 1, 0)):
        expected = [losses(descend(first, a * epochs, rate, 0.4), b).mean() for a, b in clients]
        np.testing.assert_allclose(result[name]["loss"][order], expected, rtol=1e-5)
