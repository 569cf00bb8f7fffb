"""`from_jax`: what a model reports, where it trains, and what is refused."""

import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hansa
from hansa.learning import algorithms, metrics, models, optimizers

RANDOM = np.random.default_rng(0)
PARAMS = {"layers": [{"w": RANDOM.normal(size=(4, 3)).astype(np.float32)}], "b": np.zeros(3)}
X = RANDOM.normal(size=(12, 4)).astype(np.float32)
Y = np.int32([0, 0, 0, 1, 2, 0, 1, 1, 2, 0, 2, 1])
CLIENTS = [[(X[:3], Y[:3]), (X[3:4], Y[3:4])], [], [(X[4:], Y[4:])]]


def predict(params, x):
    return x @ params["layers"][0]["w"] + params["b"]


def losses(logits, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1)[:, 0]


def mean_loss(params, batch):
    return losses(predict(params, batch[0]), batch[1]).mean()


def evaluate(loss=mean_loss, **options):
    model = models.from_jax(PARAMS, loss, CLIENTS[0][0], **options)
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.0))
    state = process.initialize()
    trained = process.next(state, CLIENTS).metrics["client_work"]["train"]
    evaluated = algorithms.build_evaluation(model)(process.get_model_weights(state), CLIENTS)
    np.testing.assert_allclose(list(trained.values()), list(evaluated.values()), 1e-6)
    return evaluated


def accumulated(each, y):
    def step(total, scale):
        return total + (each * scale * (y > 0)).sum(), None

    return jax.lax.scan(step, 0.0, jnp.arange(3.0))[0] / ((y > 0).sum() + 1e-6)


@pytest.mark.parametrize(
    "reduce",
    [
        lambda each, y: each.sum(),
        lambda each, y: (each / y.shape[0]).sum(),
        lambda each, y: (each * (y > 0)).sum() / jnp.maximum((y > 0).sum(), 1),
        lambda each, y: jnp.average(each, weights=y + 1.0) + jnp.sqrt(jnp.mean(each**2)),
        accumulated,
        jax.checkpoint(lambda each, y: jnp.sqrt(each.mean()) ** 3),
    ],
    ids=["sum", "scaled", "masked", "terms", "scan", "checkpoint"],
)
def test_the_loss_is_that_of_the_whole_set(reduce):
    def loss(params, batch):
        decay = 0.1 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))
        return reduce(losses(predict(params, batch[0]), batch[1]), batch[1]) + decay

    assert evaluate(loss)["loss"] == pytest.approx(float(loss(PARAMS, (X, Y))), 1e-5)


def test_a_term_that_compares_examples_is_a_mean_over_batches():
    def loss(params, batch):
        return predict(params, batch[0]).max() + 2 * batch[0].sum()

    batches = [batch for client in CLIENTS for batch in client]
    largest = sum(predict(PARAMS, x).max() * len(x) for x, _ in batches) / len(X)
    assert evaluate(loss)["loss"] == pytest.approx(largest + 2 * X.sum(), 1e-5)


def test_metrics_are_those_of_the_whole_set(engine):
    def hits(logits, y):
        return logits.argmax(1) == y

    def balanced(logits, y):
        confusion = jnp.zeros((3, 3)).at[y, logits.argmax(1)].add(1)
        return (jnp.diag(confusion) / confusion.sum(1)).mean()

    chosen = {
        "accuracy": hits,
        "masked": lambda logits, y: (hits(logits, y) * (y > 0)).sum() / (y > 0).sum(),
        "picked": lambda logits, y: logits[jnp.arange(y.shape[0]), y].mean(),
        "balanced": balanced,
    }
    root = metrics.Pooled(lambda out, y: ((out**2).sum(), out.size), lambda t: (t[0] / t[1]) ** 0.5)
    found = evaluate(predict=predict, metrics={**chosen, "root": root, "recall": "recall"})
    logits = jnp.asarray(predict(PARAMS, X))
    expected = {name: function(logits, Y).mean() for name, function in chosen.items()}
    expected |= {"root": (logits**2).mean() ** 0.5, "recall": expected["balanced"]}
    for name, value in expected.items():
        assert found[name] == pytest.approx(float(value), 1e-5), name


def test_a_softmax_gives_probabilities():
    def auroc(function):
        return evaluate(predict=lambda p, x: function(predict(p, x)), metrics=["auroc"])["auroc"]

    assert auroc(jax.nn.softmax) == pytest.approx(auroc(lambda logits: logits))


def test_metrics_that_depend_on_the_batches_are_all_refused():
    chosen = {
        "largest": lambda out, y: out.max(),
        "spread": lambda out, y: out.var(),
        "first": lambda out, y: out[0].sum(),
        "steps": lambda out, y: jnp.diff(out, axis=0).sum(),
        "ranked": lambda out, y: (jnp.sort(out[:, 0]) * y).mean(),
        "pairs": lambda out, y: (out @ out.T).mean(),
    }
    with pytest.raises(ValueError, match="does not follow from sums") as caught:
        models.from_jax(PARAMS, mean_loss, (X, Y), predict=predict, metrics=chosen)
    assert re.findall(r"metrics\.(\w+):", str(caught.value)) == list(chosen)


@pytest.mark.parametrize(
    "build",
    [
        lambda model, sgd: algorithms.build_fed_sgd(model, sgd),
        lambda model, sgd: algorithms.build_weighted_fed_prox(model, 0.1, sgd),
        lambda model, sgd: algorithms.build_weighted_mime_lite(model, sgd),
        lambda model, sgd: algorithms.build_unweighted_fed_avg(lambda: model, sgd),
    ],
    ids=["sgd", "prox", "mime", "unweighted"],
)
def test_builders(build):
    model = models.from_jax(PARAMS, mean_loss, (X, Y))
    process = build(model, optimizers.build_sgdm(0.2))
    state = process.next(process.initialize(), CLIENTS[::2]).state
    trained = model.params_from(process.get_model_weights(state))
    assert mean_loss(trained, (X, Y)) < 0.97 * mean_loss(PARAMS, (X, Y))


@pytest.mark.parametrize("example", [(X, Y), {"image": X, "label": Y}], ids=["pair", "dict"])
def test_a_run(example, tmp_path):
    def loss(params, batch):
        return mean_loss(params, list(batch.values()) if isinstance(batch, dict) else batch)

    model = models.from_jax(PARAMS, loss, example, predict=predict)
    sgd = {"kind": "sgd", "learning_rate": 0.1}
    experiment = {
        "rounds": 2,
        "train": {"clients_per_round": 2, "batch_size": 4, "client_optimizer": sgd},
    }
    clients = {"a": (X[:5], Y[:5]), "b": (X[5:], Y[5:])}
    result = hansa.train(experiment, model=model, data=clients, test=(X, Y), out=tmp_path / "run")
    assert sorted(result.weights) == ["b", "layers.0.w"]
    expected = float(mean_loss(model.params_from(result.weights), (X, Y)))
    assert result.metrics["test_loss"][-1] == pytest.approx(expected, 1e-4)
    assert expected < mean_loss(PARAMS, (X, Y))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"params": {"w": np.int32(1)}}, r"params\['w'\] is int32"),
        ({"params": {"w": jnp.tanh}}, "must be an array"),
        ({"params": {}}, "nothing to train"),
        ({"params": {"a.b": 1.0, "a": {"b": 1.0}}}, "have the name 'a.b'"),
        ({"example_batch": X}, "features and labels"),
        ({"example_batch": (X, Y[:2])}, "one length"),
        ({"loss": lambda params, x, y: 0.0}, r"must take \(params, batch\)"),
        ({"loss": lambda params, batch: batch[0]}, "must give a scalar"),
        ({"state": {"n": 0.0}}, "go together"),
        ({"state": jax.random.key(0)}, "is a random key"),
        ({"state": 0.0, "loss": lambda p, batch, state: state}, r"\(loss, next_state\)"),
        ({"state": 0.0, "loss": lambda p, batch, state: (state, batch[0])}, "next state's"),
        ({"metrics": ["f1"]}, "give predict="),
        ({"loss": lambda p, batch: jax.lax.digamma(p["b"]).sum()}, r"(?s)digamma.*polygamma"),
    ],
)
def test_refusals(changes, message):
    arguments = {"params": PARAMS, "loss": mean_loss, "example_batch": (X, Y), **changes}
    with pytest.raises((TypeError, ValueError)) as caught:
        models.from_jax(**arguments)
    # The rest quotes this file's line.
    assert re.search(message, str(caught.value).partition("\n  at ")[0])


def test_another_models_weights_are_refused():
    model = models.from_jax(PARAMS, mean_loss, (X, Y))
    with pytest.raises(ValueError, match=r"no 'layers\.0\.w'"):
        model.params_from({"b": np.zeros(3)})
    with pytest.raises(ValueError, match=r"'b' must be float32\[3\]"):
        model.params_from({"b": np.zeros(4)})


def test_the_manual_prints_what_it_says(capsys):
    page = (pathlib.Path(__file__).parents[3] / "docs" / "jax.md").read_text(encoding="utf-8")
    program = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(program, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
