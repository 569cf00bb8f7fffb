"""TensorFlow inside computations: variables, functions, datasets, tables and random numbers."""

import collections

import numpy as np
import tensorflow as tf

Ordered = collections.OrderedDict
Dataset = tf.data.Dataset


def results(tff):
    local = tff.tensorflow.computation
    found = {}

    def record(name, computation, *arguments):
        found[name] = str(computation.type_signature), computation(*arguments)

    record("constants", local(lambda: {"b": 1, "a": ["text", np.arange(2.0), (True,)]}))
    specs = Ordered(y=tf.TensorSpec([None, 2]), x=(tf.int64, tf.TensorShape([])))
    record("specs", local(lambda value: value, specs), Ordered(y=tf.ones([1, 2]), x=np.int64(3)))
    found["polymorphic"] = [local(lambda a, b: a * b)(x, x) for x in (2, 0.5, tf.constant([3]))]

    data = Dataset.from_tensor_slices(Ordered(y=[1.0, 0.0, 2.0], x=[[1.0], [2.0], [3.0]])).batch(2)

    @local(tff.SequenceType(tff.types.tensorflow_to_type(data.element_spec)), np.float32)
    def fit(batches, start):
        weight = tf.Variable(start)
        optimizer = tf.keras.optimizers.legacy.SGD(0.05, momentum=0.5)

        @tf.function
        def train():
            for batch in batches.repeat(3):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(tf.square(batch["x"][:, 0] * weight - batch["y"]))
                optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
            return weight.read_value()

        return train()

    record("fit", fit, data, 0.0)
    record("nested", local(lambda: fit(Dataset.from_tensors(Ordered(y=[1.0], x=[[2.0]])), 0.0) + 1))

    @local(tff.SequenceType(np.str_))
    def encode(lines):
        entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([1, 2], tf.int64))
        table = tf.lookup.StaticHashTable(entries, default_value=0)
        words = lines.batch(3).get_single_element()
        return table.lookup(tf.strings.split(words)[:, :2].to_tensor())

    record("table", encode, Dataset.from_tensor_slices(["a b a", "z", "b a"]))
    numbers = tff.SequenceType(np.int64)
    pairs = local(lambda d: d.map(lambda n: Ordered(y=n, x=-n)).batch(2), numbers)
    record("dataset_result", pairs, Dataset.range(3))
    gather = local(lambda d: d.batch(20).get_single_element(), numbers)
    record("seeded_shuffle", gather, Dataset.range(8).shuffle(8, seed=1).repeat(2))
    record("stateless_random", local(lambda: tf.random.stateless_normal([3], seed=[1, 2])))
    record("seeded_random", local(lambda: tf.random.uniform([3], seed=7)))

    block = local(lambda x: x + 1, np.int32).to_building_block()
    reference = tff.framework.Reference("x", np.int32)
    named = tff.framework.CompiledComputation(block.proto, "add")
    twice = tff.framework.Lambda(
        "x",
        np.int32,
        tff.framework.Block(
            [("x", tff.framework.Call(named, reference))],
            tff.framework.Struct([("next", tff.framework.Call(named, reference))]),
        ),
    )
    found["blocks"] = twice.compact_representation(), twice.formatted_representation()
    record("from_blocks", tff.framework.ConcreteComputation.from_building_block(twice), 1)
    return found
