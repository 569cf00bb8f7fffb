import numpy as np
import pytest

import hansa as tff

iblt = tff.analytics.heavy_hitters.iblt
WORDS = [[["b", "c", "a"], ["a", "a", "c"]], [], [["c", "b", "b"]]]


def found(**options):
    output = iblt.build_iblt_computation(**options)(WORDS)
    assert (output.clients, output.num_not_decoded) == (3, 0)
    return dict(zip(output.heavy_hitters, output.heavy_hitters_counts, strict=True))


def test_heavy_hitters_have_tffs_type():
    assert str(iblt.build_iblt_computation().type_signature) == (
        "({str[?]*}@CLIENTS -> <clients=int32,heavy_hitters=str[?],"
        "heavy_hitters_unique_counts=int64[?],heavy_hitters_counts=int64[?],"
        "num_not_decoded=int64,round_timestamp=int64>@SERVER)"
    )


def test_heavy_hitters_follow_their_options():
    assert found(secure_sum_bitwidth=32) == {b"a": 3, b"b": 3, b"c": 3}
    assert found(multi_contribution=False, k_anonymity=2) == {b"b": 2, b"c": 2}
    assert found(max_words_per_user=5, batch_size=3, max_heavy_hitters=1) == {b"b": 3}
    assert found(multi_contribution=False, max_words_per_user=2, noise_multiplier=100) == {}


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": 0},
        {"repetitions": 2},
        {"secure_sum_bitwidth": 63},
        {"max_words_per_user": 0},
        {"batch_size": 0},
        {"noise_multiplier": 1.0},
        {"decode_iblt_fn": print},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"must|set"):
        iblt.build_iblt_computation(**options)


def test_histograms_and_quantiles_agree_with_numpy():
    values = np.random.default_rng(1).normal(size=(20, 3, 50)).astype(np.float32)
    clients = [list(batches) for batches in values]
    histogram = tff.analytics.build_histogram_computation(-2, 2, 16)(clients)
    np.testing.assert_array_equal(histogram["counts"], np.histogram(values, 16, (-2, 2))[0])
    quantiles = tff.analytics.build_quantiles_computation([0.1, 0.5, 0.9], -2, 2)(clients)
    np.testing.assert_allclose(quantiles["values"], np.quantile(values, [0.1, 0.5, 0.9]), atol=0.02)


def test_count_distinct():
    assert tff.analytics.build_count_distinct_computation()(WORDS)["distinct"] == 3


@pytest.mark.parametrize("secure", [False, True])
def test_hyperloglog_gives_what_tff_does(secure):
    count = tff.analytics.count_distinct.create_federated_hyperloglog_computation(use_secagg=secure)
    assert count([[str(n) for n in range(600)], [str(n) for n in range(400, 1000)]]) == 1004


def test_hyperloglog_registers():
    module = tff.analytics.count_distinct
    registers = module.build_client_hyperloglog_computation()([2**26, 2**27 + 1, 2**28])
    assert registers.tolist() == [1, 27, 28] + [0] * 29
    merged = module.build_federated_secure_max_computation()([registers, np.full(32, 2)])
    assert merged.tolist() == [2, 27, 28] + [2] * 29


def test_analytic_gauss_stddev():
    stddev = tff.analytics.differential_privacy.analytic_gauss_stddev
    assert stddev(1, 1e-5, 2) == pytest.approx(2 * 3.7306316)
    with pytest.raises(ValueError, match="norm_bound"):
        stddev(1, 1e-5, 0)
