"""What a run makes of clients that bring their own loop."""

import csv
import json
import pathlib
import re

import numpy as np
import pytest

import hansa
from tests.python.run.commands import command, model_bytes
from tests.python.run.plain_clients import RUN, Line, NumPyClient, Shift, with_fit

PRIVATE = {"privacy": {"noise_multiplier": 1e-6, "clip_norm": 1.0, "delta": 1e-3}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(overrides=(), experiment=RUN, **arguments):
    usual = {"clients": Line, "population": 8, "verbose": False, "start_method": "fork"}
    return hansa.train(experiment, overrides, **(usual | arguments))


def one_round(overrides=(), **arguments):
    return train(overrides, {"rounds": 1}, **({"clients": Shift, "population": 3} | arguments))


def test_clients_learn_and_their_metrics_are_means_by_examples():
    result = train({"rounds": 12}, evaluate_fn=lambda number, p, _: (p[1], {"round": number}))
    w, b = result.model_weights
    np.testing.assert_allclose([*w, b], [2, -1, 1], atol=0.05)
    np.testing.assert_equal(list(result.weights.values()), [w, b])
    sizes = 5 + np.arange(8)
    losses = [Line(number).evaluate([w, b], {})[0] for number in range(8)]
    last = {name: column[-1] for name, column in result.metrics.items()}
    assert last["validation_loss"] == pytest.approx(np.average(losses, weights=sizes))
    assert last["validation_id"] == pytest.approx(np.average(range(8), weights=sizes))
    assert (last["test_loss"], last["test_round"]) == (pytest.approx(b), 12)
    assert np.isnan([last["test_id"], last["validation_round"]]).all()
    assert result.metrics["train_loss"][-1] < result.metrics["train_loss"][0] / 10
    assert last["bytes_down"] == 4 * 3 * 4
    command("report", result.folder)
    assert "validation_loss" in (result.folder / "report.html").read_text()


@pytest.mark.parametrize(("weighting", "mean"), [("examples", 8 / 6), ("uniform", 1)])
def test_the_model_is_the_clients_mean(weighting, mean):
    result = one_round({"train.weighting": weighting})
    np.testing.assert_allclose(result.model_weights, [[mean] * 3], rtol=1e-6)
    assert result.metrics["examples"] == [6]
    assert "validation_loss" not in result.metrics


def test_each_dtype_keeps_its_own_and_gets_the_mean():
    dtypes = [np.float16, np.float32, np.float64, np.int64, np.uint8] * 3
    first = [np.full([2, 1 + place], 10, dtype) for place, dtype in enumerate(dtypes)]
    first[2] += 1e-12
    mask = np.float32([0, -np.inf])
    result = one_round(initial_parameters=[*first, mask, np.ones(2, bool), np.zeros([0, 2])])
    assert list(result.weights)[:2] == ["00", "01"]
    for before, after in zip(first, result.model_weights, strict=False):
        mean = before.astype(float) + 8 / 6
        assert after.dtype == before.dtype
        np.testing.assert_allclose(after, mean.astype(before.dtype), rtol=1e-7)
    np.testing.assert_allclose(result.weights["02"] - 10 - 8 / 6, 1e-12, rtol=0.01)
    np.testing.assert_allclose(result.weights["15"], [8 / 6, -np.inf], rtol=1e-6)


def norm_layer(*more):
    scale, offset = np.ones(3, np.float32), np.zeros(3, np.float32)
    return [np.zeros([3, 3], np.float32), offset, scale, offset, offset, scale, *more]


@pytest.mark.parametrize(
    ("first", "keys", "averaged"),
    [
        (norm_layer(np.int64(0)), {}, [4, 5]),
        (norm_layer(), {}, [4, 5]),
        (norm_layer()[:4] + norm_layer()[2:4], {}, []),
        (norm_layer(), {"train.statistics": [0]}, [0]),
    ],
    ids=["pytorch", "keras", "layer norms", "listed"],
)
def test_the_servers_optimizer_passes_statistics_by(first, keys, averaged):
    adam = {"train.server_optimizer": {"kind": "adam", "learning_rate": 0.01}}
    result = one_round(adam | keys, initial_parameters=first)
    for place, (before, after) in enumerate(zip(first[:6], result.model_weights, strict=False)):
        np.testing.assert_allclose(after - before, 8 / 6 if place in averaged else 0.01, rtol=1e-3)


def vectors(signs):
    """A kernel, and then vectors: zeros, positive, of mixed signs, or with a dead channel."""
    values = {"0": [0, 0, 0], "+": [1, 0.5, 2], "-": [1, -1, 1], "d": [1, 0, 2]}
    return [np.ones([2, 3]), *(np.array(values[sign], float) for sign in signs)]


@pytest.mark.parametrize(
    ("signs", "statistics"),
    [
        pytest.param("+-++", [3, 4], id="after a ReLU"),
        pytest.param("-+-+d", [4, 5], id="with a bias and a dead channel"),
        pytest.param("00+", [2, 3], id="no scale"),
        pytest.param("--++", [3, 4], id="no scale, after a ReLU"),
        pytest.param("0+0+", [3, 4], id="no offset"),
        pytest.param("-+++", [3, 4], id="no offset, after a ReLU"),
        pytest.param("-+-+++--+", [4, 5, 8, 9], id="two in a row"),
        pytest.param("0+0+0+0", [], id="layer norms"),
        pytest.param("--+-", [], id="two biases and a layer norm"),
        pytest.param("+++", [], id="RMS norms"),
    ],
)
def test_keras_statistics_are_found_by_their_signs(signs, statistics):
    result = one_round(initial_parameters=vectors(signs), population=1)
    (listed,) = re.findall(r"statistics = (\[.*?\])", (result.folder / "resolved.toml").read_text())
    assert json.loads(listed) == statistics


MOMENTUM = {"train.server_optimizer": {"kind": "sgd", "learning_rate": 1, "momentum": 0.9}}


def settling(*values):
    """Each client sets the last parameter to its value."""

    def fit(self, parameters, config):
        return [*parameters[:-1], np.full(3, values[self.number])], 1, {}

    return {
        "clients": with_fit(fit),
        "population": len(values),
        "initial_parameters": vectors("0+"),
    }


def test_a_run_stops_before_it_keeps_a_variance_that_only_the_server_made_negative():
    def run(keys=None, **arguments):
        return train(MOMENTUM | (keys or {}), {"rounds": 2}, **settling(0.05), **arguments)

    with pytest.raises(ValueError, match=r"round 2: parameter 2 .* no client.* train\.statistics"):
        run(out="run")
    np.testing.assert_allclose(run({"train.statistics": [1, 2]}).model_weights[2], 0.05)
    resumed = run({"train.check_variances": False}, out="run", resume=True)
    np.testing.assert_allclose(resumed.model_weights[2], [-0.805, -0.355, -1.705], rtol=1e-6)


def test_a_vector_may_follow_a_client_below_zero_but_a_private_run_looks_at_none(capsys):
    result = train(MOMENTUM, {"rounds": 2}, **settling(0.2, -0.1))
    assert (result.model_weights[2] < 0).all()
    with pytest.raises(ValueError, match=r"negative at the server\. .* train\.frozen"):
        train(PRIVATE, {"rounds": 9}, **settling(-1.0), out="run")
    keys = PRIVATE | {"train.check_variances": False}
    train(keys, {"rounds": 9}, **settling(-1.0), out="run", resume=True)
    assert "1 replayed round counts again" in capsys.readouterr().err


def test_an_evaluation_that_skips_round_0_has_the_listed_metrics(capsys):
    def evaluate(number, parameters, config):
        return (1.0, {"accuracy": 0.5, "other": 1}) if number else None

    assert "test_accuracy" not in one_round(evaluate_fn=evaluate).metrics
    assert "list all in evaluate.metrics" in capsys.readouterr().err
    keys = {"evaluate.metrics": ["accuracy"], "evaluate.best": "test_accuracy"}
    metrics = one_round(keys, evaluate_fn=evaluate).metrics
    found = {name: column[0] for name, column in metrics.items() if name.startswith("test_")}
    assert found == {"test_loss": 1, "test_accuracy": 0.5}
    assert "not recorded" not in capsys.readouterr().err


def test_a_flower_client_is_unwrapped_and_its_base_class_gives_no_methods():
    class Fitting(NumPyClient):
        __init__, fit = Shift.__init__, Shift.fit

    def wrapped(number):
        return Fitting(number).to_client()

    result = one_round(clients=wrapped, initial_parameters=[np.zeros(1)])
    np.testing.assert_allclose(result.model_weights, [[8 / 6]])
    assert "validation_loss" not in result.metrics
    with pytest.raises(ValueError, match="give it a method `get_parameters`"):
        one_round(clients=wrapped)
    with pytest.raises(Exception, match="needs a method `fit`; NumPyClient has none"):
        one_round(clients=lambda _: NumPyClient().to_client())


def test_a_private_run_clips_and_lets_no_statistic_or_evaluation_past_the_noise():
    first = norm_layer(np.int64(0))
    with pytest.raises(ValueError, match=r"train\.frozen = \[4, 5, 6\]"):
        one_round(PRIVATE, initial_parameters=first)
    result = one_round(PRIVATE | {"train.frozen": [4, 5, 6]}, initial_parameters=first)
    np.testing.assert_equal(result.model_weights[4:], first[4:])
    np.testing.assert_allclose(result.model_weights[0], 2 / 3 / np.sqrt(18), rtol=1e-3)

    result = train(PRIVATE, {"rounds": 2}, evaluate_fn=lambda *_: (1.0, {}))
    assert list(result.metrics) == ["round", "test_loss", "epsilon"]
    with pytest.raises(ValueError, match="own evaluations would bypass the privacy noise"):
        train(PRIVATE | {"evaluate.train_clients": 2})


def test_an_aggregator_comes_from_the_experiment_or_from_python():
    median = one_round({"train.aggregator": {"kind": "median"}, "train.weighting": "uniform"})
    np.testing.assert_equal(median.model_weights, [[1, 1, 1]])
    clip = hansa.aggregators.clipping_factory(np.sqrt(3), hansa.aggregators.MeanFactory())
    np.testing.assert_allclose(one_round(aggregator=clip).model_weights, [[5 / 6] * 3], rtol=1e-6)


def test_updates_that_are_not_finite_or_have_no_examples_count_for_nothing(capsys):
    def fit(self, parameters, config):
        change, examples = [(np.nan, 5), (100, 0), (1, 2)][self.number]
        return [parameters[0] + change], examples, {"loss": change}

    result = one_round({"train.weighting": "uniform"}, clients=with_fit(fit))
    np.testing.assert_equal(result.model_weights, [[1, 1, 1]])
    assert [result.metrics[name][0] for name in ("rejected", "examples", "train_loss")] == [1, 2, 1]
    assert "non-finite update from client 0" in capsys.readouterr().err


def test_config_has_the_table_the_round_and_what_a_function_adds():
    def fit(self, parameters, config):
        pathlib.Path(f"{config['server_round']}.json").write_text(json.dumps(config))
        return parameters, 1, {}

    table = {"lr": 1.0, "sizes": [1, 2], "inner": {"on": True}, "epochs": 1}
    train({"train.config": table}, clients=with_fit(fit), config_fn=lambda n: {"epochs": 10 * n})
    assert pathlib.Path("2.json").read_text() == json.dumps(
        dict(sorted(table.items())) | {"epochs": 20, "server_round": 2}
    )


def test_metrics_may_be_missing_and_those_that_are_left_out_are_named(capsys):
    def fit(self, parameters, config):
        own = [{"train_loss": 1, "a,b": 2, "note": "x"}, {"train_loss": 4, "late": 1}]
        return parameters, self.number + 1, own[self.number]

    keys = {"train.per_client_metrics": True}
    result = one_round(keys, clients=with_fit(fit), population=2)
    assert [result.metrics[name][0] for name in ("train_loss", "train_a,b")] == [3, 2]
    warnings = capsys.readouterr().err
    assert '"late" is not recorded' in warnings
    assert "'note' is not recorded, since it is no number" in warnings
    (file,) = result.folder.glob("*train*.csv")
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [(row["client"], row["a,b"]) for row in rows] == [("0", "2"), ("1", "")]

    listed = one_round({"train.metrics": ["late"]}, clients=with_fit(fit), population=2)
    assert [name for name in listed.metrics if name.startswith("train_")] == ["train_late"]


def test_each_client_of_a_cohort_fits_once_and_dropouts_not_at_all():
    def fit(self, parameters, config):
        with pathlib.Path("calls").open("a") as file:
            print(config["server_round"], self.number, file=file)
        return parameters, 1, {"loss": 1}

    result = train({"simulate.dropout": 0.3}, clients=with_fit(fit))
    calls = pathlib.Path("calls").read_text().splitlines()
    assert len(set(calls)) == len(calls) == result.metrics["clients"].sum() < 12

    chosen = train({}, {"rounds": 2}, cohort=lambda number, ids: ids[: number - 1])
    assert np.isnan(chosen.metrics["train_loss"]).tolist() == [True, False]


def test_the_bytes_follow_from_the_seed_whatever_the_workers_and_the_breaks():
    keys = {"train.server_optimizer": {"kind": "sgd", "momentum": 0.5, "learning_rate": 1}}
    whole = train(keys, threads=1, out="whole")
    train(keys, threads=3, start_method="spawn", clients=lambda n: Line(n), out="spawned")
    train(keys | {"rounds": 1}, threads=2, out="parts")
    parts = train({"rounds": 3}, "parts", out="parts", resume=True)
    assert model_bytes("whole") == model_bytes("spawned") == model_bytes("parts")
    np.testing.assert_equal(parts.metrics["train_loss"], whole.metrics["train_loss"])
    train(keys | {"seed": 1}, out="other")
    assert model_bytes("other") != model_bytes("whole")
    with pytest.raises(ValueError, match=r"train\.population was 8, and is now 9"):
        train(keys | {"rounds": 4}, population=9, out="whole", resume=True)


def test_a_run_moves_an_earlier_one_aside_since_the_code_may_have_changed():
    train(out="run")
    train({"model.initial_weights": "run", "train.config.lr": 0}, out="still")
    assert model_bytes("still") == model_bytes("run")
    train(out="run")
    assert model_bytes("run.earlier-1") == model_bytes("run")
    assert "clients are Python code" in command("train", "run", "--out", "again", fails=True)


def test_a_sweep_varies_the_config_and_keeps_the_best_round():
    swept = hansa.sweep(
        RUN | {"evaluate": {"best": "validation_loss"}},
        seeds=[0, 1],
        grid={"train.config.lr": [0.001, 0.1]},
        clients=Line,
        population=8,
        verbose=False,
        start_method="fork",
    )
    slow, fast = (swept.results(point)[1] for point in swept.runs)
    assert fast.metrics["validation_loss"][-1] < slow.metrics["validation_loss"][-1] / 10
    alone = train({"seed": 1, "evaluate.best": "validation_loss"})
    np.testing.assert_equal(fast.model_weights, alone.model_weights)


@pytest.mark.parametrize(
    ("overrides", "arguments", "text"),
    [
        ({"train.batch_size": 4}, {}, "train.batch_size: .* no use for this key.*train.config"),
        ({"train.algorithm": "scaffold"}, {}, "train.algorithm: the clients have a loop"),
        ({"model.loss": "huber"}, {}, "model.loss: .* no use"),
        ({"data.format": "npz"}, {}, "data: the clients load their own examples"),
        ({"simulate.deadline": 1}, {}, "simulate.deadline: .* no use"),
        ({"evaluate.personalize.epochs": 1}, {}, "evaluate.personalize: .* no use"),
        ({"evaluate.train_clients": 2}, {"clients": Shift}, "no method `evaluate`"),
        ({"evaluate.metrics": ["id"]}, {"clients": Shift}, "nothing evaluates"),
        ({"train.statistics": [2]}, {}, r"train.statistics\[0\]"),
        ({}, {"population": None}, "needs population="),
        ({}, {"population": 0}, "train.population"),
        ({}, {"clients": None}, "population= goes with clients="),
        ({}, {"clients": Line(0)}, "clients must be a function"),
        ({}, {"data": {}}, "data= does not go with"),
        ({}, {"initial_parameters": [np.zeros(2, complex)]}, "parameter 0 must be real numbers"),
        ({}, {"clients": Shift, "initial_parameters": [np.zeros(2, int)]}, "nothing to train"),
        ({}, {"evaluate_fn": lambda *_: 1.0}, r"evaluate_fn must return \(loss, metrics\)"),
    ],
)
def test_what_means_nothing_here_is_refused(overrides, arguments, text):
    with pytest.raises((TypeError, ValueError), match=text):
        train(overrides, **arguments)
