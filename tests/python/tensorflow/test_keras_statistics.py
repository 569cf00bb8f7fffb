"""Which of a Keras model's non-trainable weights a builder averages."""

import collections

import numpy as np
import pytest
import tensorflow as tf

import hansa
from hansa.learning import algorithms, models, optimizers

SGD = optimizers.build_sgdm(0.1)
SPEC = collections.OrderedDict(
    x=tf.TensorSpec([None, 3], tf.int32), y=tf.TensorSpec([None], tf.int32)
)
CLIENTS = [[{"x": np.int32([[0, 1, 2], [3, 3, 1]]), "y": np.int32([0, 1])}]]


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return pytest.importorskip(request.param)


def on_frozen_backbone(keras, *head):
    layers = keras.layers
    backbone = [
        layers.Embedding(4, 3),
        layers.GRU(3, dropout=0.1),
        layers.BatchNormalization(),
        layers.Dense(3),
    ]
    for layer in backbone:
        layer.trainable = False
    stack = [*backbone, layers.Dropout(0.1), *head, layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((3,), dtype="int32"), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy()
    return lambda: models.from_keras_model(model, loss, SPEC)


def changed(process):
    state = process.initialize()
    old, new = (process.get_model_weights(x) for x in (state, process.next(state, CLIENTS).state))
    return sum(np.any(a != b) for a, b in zip(old.non_trainable, new.non_trainable, strict=True))


def test_a_frozen_backbone_is_not_sent_and_so_goes_with_privacy(keras):
    private = hansa.learning.dp_aggregator(0.1, 10)
    model_fn = on_frozen_backbone(keras)
    process = algorithms.build_unweighted_fed_avg(model_fn, SGD, model_aggregator=private)
    assert changed(process) == 0


def test_batch_norm_above_it_is_averaged_and_so_does_not(keras):
    model_fn = on_frozen_backbone(keras, keras.layers.BatchNormalization())
    assert changed(algorithms.build_weighted_fed_avg(model_fn, SGD)) == 2
    with pytest.raises(ValueError, match="statistics"):
        algorithms.build_unweighted_fed_avg(
            model_fn, SGD, model_aggregator=hansa.learning.dp_aggregator(0.1, 10)
        )
