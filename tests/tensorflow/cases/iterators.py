"""Iterators, optionals, and the datasets that reorder, pad and count."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function, graph

Dataset = tf.data.Dataset
raw = tf.raw_ops
LAYOUT = {"output_types": [tf.int64], "output_shapes": [[]]}
to_variant = tf.data.experimental.to_variant


def count(d, low, high):
    return d.feed(np.int64(d.int(low, high)))


def numbers(d, low=0, high=12):
    return Dataset.range(count(d, low, high))


def flat(data):
    """Every number of every element, with a -1 after each tensor."""

    def append(seen, element):
        parts = [tf.concat([tf.reshape(x, [-1]), [-1]], 0) for x in tf.nest.flatten(element)]
        return tf.concat([seen, *parts], 0)

    return data.reduce(tf.zeros([0], tf.int64), append)


def from_variant(variant, shape=()):
    return tf.data.experimental.from_variant(variant, tf.TensorSpec(shape, tf.int64))


@function("dataset_choices", trials=16)
def _(d):
    data = numbers(d).skip(count(d, -1, 3)).shard(count(d, 2, 3), count(d, 0, d.rarely(3, 1)))
    data = Dataset.zip((data, numbers(d).map(lambda x: x * x, num_parallel_calls=2))).cache()
    return flat(data.take_while(lambda x, _: x < 9).repeat(2)), data.cardinality()


@function("dataset_windows", trials=24)
def _(d):
    windows = numbers(d).window(count(d, 1, 3), count(d, 1, 4), count(d, 1, 2), d.flag())
    sums = windows.flat_map(lambda window: window.batch(2, num_parallel_calls=2)).map(tf.reduce_sum)
    return flat(sums), windows.cardinality()


@function("dataset_shuffles", trials=16)
def _(d):
    data = numbers(d).shuffle(count(d, d.rarely(0, 1), 14), d.int(1, 99), d.flag())
    return flat(data.repeat(3))


@function("dataset_shuffles_with_dummy_resources")
def _(d):
    data = raw.ShuffleDatasetV3(
        input_dataset=to_variant(numbers(d)),
        buffer_size=5,
        seed=d.int(1, 99),
        seed2=d.int(0, 99),
        seed_generator=raw.DummySeedGenerator(),
        **LAYOUT,
    )
    data = raw.CacheDatasetV2(
        input_dataset=data, filename="", cache=raw.DummyMemoryCache(), **LAYOUT
    )
    return flat(from_variant(data).repeat(2))


@function("dataset_interleaves", trials=12)
def _(d):
    def inner(x):
        return Dataset.range(10 * x, 10 * x + x % 4)

    lengths = count(d, 1, 4), count(d, 1, 3)
    data = numbers(d)
    return (
        flat(data.flat_map(inner)),
        flat(data.interleave(inner, *lengths)),
        flat(data.interleave(inner, *lengths, num_parallel_calls=1, deterministic=True)),
    )


@function("dataset_padding", trials=12)
def _(d):
    data = numbers(d).map(lambda x: (x, tf.fill([x % 3, x % 4], x)))
    shapes = ([], [d.choice(None, 2, d.rarely(1, 4)), None])
    data = data.padded_batch(count(d, 1, 4), shapes, (np.int64(0), np.int64(7)), d.flag())
    return flat(data), flat(data.unbatch()), data.cardinality()


@function("older_datasets")
def _(d):
    function = tf.function(lambda x: tf.range(x)).get_concrete_function(tf.TensorSpec([], tf.int64))
    function.add_to_graph()
    data = raw.ParallelMapDataset(
        input_dataset=to_variant(numbers(d)),
        other_arguments=[],
        num_parallel_calls=1,
        f=function,
        output_types=[tf.int64],
        output_shapes=[[None]],
    )
    data = raw.PaddedBatchDataset(
        input_dataset=data,
        batch_size=3,
        padded_shapes=[np.int64([-1])],
        padding_values=[np.int64(5)],
        output_shapes=[[None, None]],
    )
    # TensorFlow cannot optimize a pipeline that has the older op.
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    return flat(from_variant(data, [None, None]).with_options(options))


@function("dataset_cardinalities", trials=24)
def _(d):
    def some():
        data = d.choice(
            lambda: Dataset.range(count(d, -4, 4), count(d, -9, 9), d.choice(-3, 1, 2)),
            lambda: numbers(d).filter(lambda x: x > 1),
            lambda: numbers(d, 0, 1).repeat(count(d, -1, 2)),
            lambda: Dataset.from_tensor_slices(np.arange(4)).enumerate().map(lambda i, x: i + x),
        )
        return data()

    steps = (
        some().take(count(d, -1, 5)),
        some().skip(count(d, -1, 5)),
        some().batch(count(d, 1, 3), d.flag()),
        some().concatenate(some()),
        Dataset.zip((some(), some())).shuffle(2),
    )
    return [data.cardinality() for data in steps]


@function("iterators", trials=12)
def _(d):
    iterator = iter(numbers(d, 0, 4).map(lambda x: (x, tf.fill([x], x))))
    first = next(iterator)

    def step(total, _):
        element = iterator.get_next_as_optional()
        more = element.has_value()
        return tf.cond(
            more, lambda: total + tf.reduce_sum(element.get_value()[1]), lambda: total
        ), more

    return first, tf.while_loop(lambda _, more: more, step, (tf.constant(0, tf.int64), True))


@function("single_elements_and_optionals", trials=8)
def _(d):
    value = numbers(d, d.rarely(0, 1), d.rarely(2, 1)).get_single_element()
    nothing = tf.experimental.Optional.empty(tf.TensorSpec([]))
    return tf.experimental.Optional.from_value(value).get_value(), nothing.has_value()


@function("older_iterators")
def _(d):
    anonymous, deleter = raw.AnonymousIteratorV2(**LAYOUT)
    names = {"container": "", **LAYOUT}
    handles = (
        raw.AnonymousIterator(**LAYOUT),
        raw.Iterator(shared_name="a", **names),
        raw.IteratorV2(shared_name="b", **names),
        anonymous,
    )
    results = []
    for handle in handles:
        raw.MakeIterator(dataset=to_variant(Dataset.range(count(d, 0, 9), 99)), iterator=handle)
        results += [raw.IteratorGetNextSync(iterator=handle, **LAYOUT) for _ in "ab"]
    raw.DeleteIterator(handle=anonymous, deleter=deleter)
    return results


@graph("one_shot_iterator")
def _(d):
    return tf.compat.v1.data.make_one_shot_iterator(Dataset.range(d.int(0, 5), 9)).get_next()
