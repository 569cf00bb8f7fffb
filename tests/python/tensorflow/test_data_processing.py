import numpy as np
import pytest
import tensorflow as tf

import hansa as tff

processing = tff.analytics.data_processing
STRINGS = tff.SequenceType(tff.TensorType(np.str_, [None]))


def words(text="b cc a a cd a"):
    return tf.data.Dataset.from_tensor_slices(tf.constant(text.split(), tf.string)).batch(2)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (processing.get_all_elements, "b cc a a cd a"),
        (processing.get_unique_elements, "b cc a cd"),
        (lambda data: processing.get_capped_elements(data, 5, batch_size=2), "b cc a a"),
        (lambda data: processing.get_top_elements(data, 2, string_max_bytes=1), "a c"),
        (lambda data: processing.get_top_multi_elements(data, 2, string_max_bytes=1), "a a a c c"),
    ],
)
def test_strings_are_the_same_eagerly_and_in_a_computation(function, expected):
    traced = tff.tensorflow.computation(lambda data: function(data), STRINGS)
    assert b" ".join(function(words()).numpy()).decode() == expected
    assert b" ".join(traced(words())).decode() == expected
    assert len(traced(words(""))) == 0


def test_counts():
    strings, counts = processing.get_capped_elements_with_counts(words(), 4, batch_size=2)
    assert counts.numpy().tolist() == [1, 1, 2]
    kept = tff.analytics.histogram_processing.threshold_histogram(strings, counts, 2)
    assert [part.numpy().tolist() for part in kept] == [[b"a"], [2]]


def test_stacks_structs():
    rows = np.arange(10_000).reshape(5000, 2)
    stacked = processing.to_stacked_tensor(tf.data.Dataset.from_tensor_slices({"x": rows}))
    np.testing.assert_array_equal(stacked["x"], rows)


def test_other_datasets_are_refused():
    with pytest.raises(ValueError, match="static shape"):
        processing.to_stacked_tensor(words())
    with pytest.raises(ValueError, match="batch it"):
        processing.get_all_elements(words().unbatch())
    with pytest.raises(TypeError, match="strings"):
        processing.get_all_elements(tf.data.Dataset.range(3).batch(2))


def test_heavy_hitters_can_be_postprocessed():
    find = tff.analytics.heavy_hitters.iblt.build_iblt_computation(
        max_heavy_hitters=1, string_postprocessor=tf.strings.upper
    )
    assert find([words()]).heavy_hitters.tolist() == [b"A"]
