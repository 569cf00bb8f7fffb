"""The processes of built-in models go on from states of format version 1."""

import asyncio

import numpy as np
import pytest

import hansa
from hansa.learning import algorithms, layers, metrics, models, optimizers
from tests.python.saved_states import CLIENTS, FOLDER, load, resume, this_round_and_all

SPEC = {"x": hansa.TensorType(np.float32, [None, 3]), "y": hansa.TensorType(np.int64, [None])}
MODEL = models.sequential_model([layers.dense(2)], SPEC)


def private(server=None, **options):
    aggregator = hansa.learning.dp_aggregator(0.01, 3, **options)
    return algorithms.build_unweighted_fed_avg(
        MODEL, optimizers.build_sgdm(0.1), server, model_aggregator=aggregator
    )


def secure_totals():
    totals = hansa.to_type({"loss": np.float64, "accuracy": np.float64, "examples": np.int64})
    finalizers = dict.fromkeys(["loss", "accuracy", "examples"], lambda total: total)
    factory = metrics.SumThenFinalizeFactory(finalizers, None, metrics.SecureSumFactory())
    return algorithms.build_fed_eval(MODEL, metrics_aggregation_process=factory.create(totals))


def test_a_private_process_keeps_its_clip_with_zeroing_and_without():
    zeroing = private(zeroing=True)
    whole = load("private", zeroing.initialize())
    clip = whole.aggregator["inner_agg"].query_state["l2_norm_clip"]
    assert clip != zeroing.initialize().aggregator["inner_agg"].query_state["l2_norm_clip"]
    assert zeroing.next(whole, CLIENTS).metrics["client_work"]["train"]["examples"] == 12

    state, output = resume(private)
    assert state.aggregator.query_state["l2_norm_clip"] == clip
    np.testing.assert_equal(state.global_model_weights, whole.global_model_weights)
    assert output.metrics["client_work"]["train"]["examples"] == 12


def test_secure_totals_go_on_without_their_estimated_range():
    now, overall = this_round_and_all(resume(secure_totals)[1])
    assert (now["examples"], overall["examples"]) == (12, 24)
    assert overall["loss"] == pytest.approx(2 * now["loss"], abs=1e-2)


def test_any_other_difference_is_refused():
    with pytest.raises(TypeError, match=r'only the structure has a leaf at \["finalizer"'):
        load("private", private(optimizers.build_adam(0.1)).initialize())


def test_a_state_of_the_present_version_is_not_converted(tmp_path):
    manager = hansa.program.FileProgramStateManager(tmp_path)
    asyncio.run(manager.save(private(zeroing=True).initialize(), 1))
    with pytest.raises(TypeError, match="does not fit the structure"):
        asyncio.run(manager.load_latest(private().initialize()))


def test_the_training_loop_resumes_and_saves_beside_the_old_file(tmp_path):
    (tmp_path / "program_state_1").write_bytes((FOLDER / "private_1").read_bytes())
    manager, rounds = hansa.program.FileProgramStateManager(tmp_path), []

    def select(number):
        rounds.append(number)
        return CLIENTS

    for last in (2, 3):
        hansa.simulation.run_training_process(
            private(), select, last, program_state_manager=manager
        )
    assert rounds == [2, 3]
