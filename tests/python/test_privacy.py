import collections

import numpy as np
import pytest

import hansa as tff

Factory = tff.aggregators.DifferentiallyPrivateFactory
VECTOR = tff.TensorType(np.float32, [10_000])


def results(factory, rounds, clients=(), value_type=VECTOR):
    process = factory.create(value_type)
    state = process.initialize()
    for _ in range(rounds):
        output = process.next(state, list(clients))
        state = output.state
        yield output


def test_a_fixed_clip_bounds_a_whole_struct():
    pair = collections.OrderedDict(a=np.float32, b=np.float32)
    clients = [{"a": 30.0, "b": 40.0}, {"a": 1.0, "b": 0.0}, {"a": np.nan, "b": 1.0}]
    (output,) = results(Factory.gaussian_fixed(0.0, 4, 5.0), 1, clients, pair)
    assert output.result == pytest.approx({"a": 1.0, "b": 1.0})
    assert list(output.measurements) == ["dp_query_metrics", "dp"]
    assert output.state.query_state["l2_norm_clip"] == 5


def test_noise_has_its_scale_with_no_clients_and_is_new_each_time():
    first, second = results(Factory.gaussian_fixed(3.0, 12, 2.0), 2)
    assert np.std(first.result) == pytest.approx(0.5, rel=0.05)
    assert abs(np.corrcoef(first.result, second.result)[0, 1]) < 0.07


def test_an_adaptive_clip_is_measured():
    factory = Factory.gaussian_adaptive(0.0, 2, initial_l2_norm_clip=1.0, learning_rate=1.0)
    (output,) = results(factory, 1, [2.0, 4.0], np.float32)
    assert output.result == 1
    assert output.measurements["dp_query_metrics"]["clip"] == pytest.approx(np.exp(0.5))


@pytest.mark.parametrize(("efficient", "variance"), [(False, 1), (True, 4 / 7)])
def test_a_tree_cancels_noise_and_replays_from_its_seed(efficient, variance):
    def total(seed):
        factory = Factory.tree_aggregation(1.0, 1, 1.0, None, seed, efficient)
        return sum(output.result for output in results(factory, 4))

    assert np.var(total(1)) == pytest.approx(variance, rel=0.06)
    assert np.array_equal(total(1), total(1))
    assert not np.array_equal(total(None), total(None))


def test_a_tree_sums_with_the_factory_that_it_is_given():
    inner = tff.aggregators.SecureSumFactory(1.0, -1.0)
    factory = Factory.tree_aggregation(0.0, 2, 1.0, record_aggregation_factory=inner)
    (output,) = results(factory, 1, [0.5, 7.0], np.float32)
    assert output.result == pytest.approx(0.75)
    assert list(output.measurements["dp"]) == ["secure_upper_threshold", "secure_lower_threshold"]


def test_bad_factories_are_refused():
    with pytest.raises(ValueError, match="noise multiplier"):
        Factory.gaussian_fixed(-1.0, 10, 1.0)
    with pytest.raises(TypeError, match="clip"):
        Factory.gaussian_fixed(1.0, 10, None)
    with pytest.raises(ValueError, match="clipped_count_stddev"):
        Factory.gaussian_adaptive(1.0, 10)
    with pytest.raises(TypeError, match="gaussian_fixed"):
        Factory(object())


def test_accounting():
    assert tff.privacy.Accountant(1.2, 3383, 120, 1e-5).epsilon(100) == pytest.approx(1.986, 1e-3)
    options = {"accountant": "pld", "protocol": "tree"}
    multiplier = tff.privacy.noise_multiplier_for(2, 3383, 120, 1e-5, 100, **options)
    accountant = tff.privacy.Accountant(multiplier, 3383, 120, 1e-5, **options)
    assert 1.999 < accountant.epsilon(100) <= 2 < accountant.epsilon(100, lost_rounds=1)
    with pytest.raises(ValueError, match="rdp, pld"):
        tff.privacy.Accountant(1, 10, 1, 1e-5, accountant="moments")
    with pytest.raises(ValueError, match="population"):
        tff.privacy.Accountant(1, 10, 11, 1e-5)


def test_samplers():
    cohort = tff.privacy.sample_poisson(10**6, 1000)
    assert 800 < len(cohort) < 1200
    assert cohort != tff.privacy.sample_poisson(10**6, 1000)
    sample = tff.privacy.CyclicSampler(6, 2)
    assert sorted(sample(1) + sample(2) + sample(3)) == list(range(6))
    assert sample(4) == sample(1)
    with pytest.raises(ValueError, match="from 1"):
        sample(0)


def test_fed_avg_applies_the_noise_of_dp_aggregator_to_an_empty_round():
    batch = collections.OrderedDict(
        x=tff.TensorType(np.float32, [None, 100]), y=tff.TensorType(np.int32, [None])
    )
    process = tff.learning.algorithms.build_unweighted_fed_avg(
        tff.learning.models.sequential_model([tff.learning.layers.dense(100)], batch),
        client_optimizer_fn=tff.learning.optimizers.build_sgdm(0.1),
        model_aggregator=tff.learning.dp_aggregator(6.0, 100),
    )
    before = process.initialize()
    after = process.next(before, []).state
    old, new = (state.global_model_weights.trainable["dense.kernel"] for state in (before, after))
    # The count's noise of 5 leaves the sum a multiplier of 7.5, and the first clip is 0.1.
    assert np.std(new - old) == pytest.approx(7.5 * 0.1 / 100, rel=0.05)
