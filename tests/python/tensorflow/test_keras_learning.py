"""Models and optimizers of Keras 3 and of tf-keras, against TensorFlow's own eager results."""

import collections
import functools
import importlib

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff
from hansa._execution import ExecutionContext
from hansa.learning import algorithms, metrics, models, optimizers, templates

SPEC = collections.OrderedDict(x=tf.TensorSpec([None, 3]), y=tf.TensorSpec([None], tf.int32))
SGD = optimizers.build_sgdm(0.5)


def batches(*sizes):
    random = np.random.default_rng(len(sizes))
    return [
        collections.OrderedDict(
            x=random.random((n, 3), "f"), y=random.integers(2, size=n, dtype="i")
        )
        for n in sizes
    ]


def network(keras, *middle, **options):
    first = keras.initializers.Constant(np.linspace(-1, 1, 6).reshape(3, 2).tolist())
    dense = keras.layers.Dense(2, "softmax", kernel_initializer=first, **options)
    return keras.Sequential([keras.Input((3,)), *middle, dense])


def loss_of(keras):
    return keras.losses.SparseCategoricalCrossentropy()


def wrap(keras, model, **options):
    return models.from_keras_model(model, loss_of(keras), SPEC, **options)


def train_eagerly(model, loss, optimizer, data):
    """Gives each batch's loss."""
    losses = []
    for batch in data:
        with tf.GradientTape() as tape:
            losses.append(loss(batch["y"], model(batch["x"], training=True)) + sum(model.losses))
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(losses[-1], weights), weights, strict=True))
    return losses


def assert_weights(actual, model):
    for found, wanted in zip(actual, model.trainable_weights, strict=True):
        np.testing.assert_allclose(found, wanted.numpy(), rtol=1e-4, atol=1e-6)


def one_round(process, *data):
    state, measured = process.next(process.initialize(), data)
    return process.get_model_weights(state), measured["client_work"]["train"]


def test_a_round_is_keras_own_training(keras):
    def make():
        return network(keras, kernel_regularizer=keras.regularizers.L2(0.1))

    accuracy = keras.metrics.SparseCategoricalAccuracy
    process = algorithms.build_weighted_fed_avg(
        lambda: wrap(keras, make(), metrics=[accuracy]), SGD
    )
    weights, measured = one_round(process, batches(4, 2))
    model = make()
    losses = train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.5), batches(4, 2))
    assert_weights(weights.trainable, model)
    assert list(measured) == ["sparse_categorical_accuracy", "loss", "num_examples", "num_batches"]
    assert measured["loss"] == pytest.approx(np.average(losses, weights=[4, 2]), rel=1e-5)
    assert (measured["num_examples"], measured["num_batches"]) == (6, 2)
    assert isinstance(weights, models.ModelWeights)
    assert weights.non_trainable == []

    other = make()
    weights.assign_weights_to(other)
    assert_weights(other.get_weights(), model)
    with pytest.raises(ValueError, match="have the shapes"):
        weights._replace(trainable=weights.trainable[:1]).assign_weights_to(other)

    evaluation = algorithms.build_fed_eval(lambda: wrap(keras, make(), metrics=[accuracy()]))
    state = evaluation.set_model_weights(evaluation.initialize(), weights)
    (batch,) = batches(9)
    report = evaluation.next(state, [[batch]]).metrics["client_work"]["eval"]
    found = report["current_round_metrics"]["sparse_categorical_accuracy"]
    assert found == pytest.approx(accuracy()(batch["y"], model(batch["x"])).numpy())


def test_keras_optimizers_and_the_older_builders(keras):
    def model_fn():
        return tff.learning.from_keras_model(network(keras), loss_of(keras), SPEC)

    process = tff.learning.build_federated_averaging_process(
        model_fn, lambda: keras.optimizers.Adam(0.1), lambda: keras.optimizers.SGD(1.0)
    )
    state, measured = process.next(process.initialize(), [batches(4, 2)])
    model = network(keras)
    train_eagerly(model, loss_of(keras), keras.optimizers.Adam(0.1), batches(4, 2))
    assert_weights(state.model.trainable, model)
    assert list(measured) == ["broadcast", "aggregation", "train"]

    zeros = [np.zeros_like(weight) for weight in state.model.trainable]
    state = tff.learning.state_with_new_model_weights(state, zeros, [])
    evaluate = tff.learning.build_federated_evaluation(model_fn)
    report = evaluate(process.get_model_weights(state), [batches(3)])
    assert report["eval"]["loss"] == pytest.approx(np.log(2))


def test_the_legacy_optimizers_of_keras_2():
    keras = importlib.import_module("tf_keras")
    make = functools.partial(keras.optimizers.legacy.SGD, 0.1, momentum=0.9)
    process = algorithms.build_weighted_fed_avg(lambda: wrap(keras, network(keras)), make)
    model = network(keras)
    train_eagerly(model, loss_of(keras), make(), batches(4, 2))
    assert_weights(one_round(process, batches(4, 2))[0].trainable, model)


def test_a_keras_optimizer_follows_a_schedule(keras):
    process = algorithms.build_weighted_fed_avg_with_optimizer_schedule(
        lambda: wrap(keras, network(keras)), lambda _: 0.3, keras.optimizers.SGD
    )
    model = network(keras)
    train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.3), batches(4))
    assert_weights(one_round(process, batches(4))[0].trainable, model)


def test_several_losses_with_weights(keras):
    x = keras.Input((3,))
    outputs = [keras.layers.Dense(1, kernel_initializer="zeros")(x) for _ in range(2)]
    losses = [keras.losses.MeanSquaredError(), keras.losses.MeanAbsoluteError()]
    spec = tf.TensorSpec([None, 3]), (tf.TensorSpec([None, 1]),) * 2
    model = models.from_keras_model(keras.Model(x, outputs), losses, spec, [1.0, 10.0])
    batch = np.zeros((1, 3), "f"), (np.float32([[2]]), np.float32([[3]]))
    weights, measured = one_round(algorithms.build_fed_sgd(lambda: model), [batch])
    assert measured["loss"] == 4 + 10 * 3
    assert sorted(w[0] for w in weights.trainable if w.ndim == 1) == pytest.approx([0.4, 1.0])


@pytest.mark.parametrize("functional", [False, True])
def test_dropout_draws_anew_for_each_client_round_and_step(keras, functional):
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((200,)), keras.layers.Dropout(0.5, seed=7), dense])
    spec = tf.TensorSpec([None, 200]), tf.TensorSpec([None, 1])
    loss = keras.losses.MeanAbsoluteError()
    make = models.functional_model_from_keras if functional else models.from_keras_model
    process = algorithms.build_fed_sgd(lambda: make(model, loss, spec))
    state, batch = process.initialize(), (np.ones((1, 200), "f"), np.ones((1, 1), "f"))
    assert len(state.global_model_weights.non_trainable) == 0

    def kept(data):
        """The mean of the masks, up to a factor."""
        return process.next(state, data).state.global_model_weights.trainable[0]

    assert not np.array_equal(kept([[batch]]), kept([[batch]]))
    # Two different masks have a mean with three levels.
    assert len(np.unique(kept([[batch], [batch]]))) == 3
    assert len(np.unique(kept([[batch, batch]]))) == 3


def test_the_runtimes_seed_repeats_dropout(keras):
    model = network(keras, keras.layers.Dropout(0.5))
    process = algorithms.build_weighted_fed_avg(lambda: wrap(keras, model), SGD)

    def loss_with(seed):
        with tff.framework.get_context_stack().install(ExecutionContext(seed=seed)):
            return one_round(process, batches(50))[1]["loss"]

    assert loss_with(1) == loss_with(1) != loss_with(2)


def test_batch_norm_statistics_can_be_averaged(keras):
    def model_fn():
        return wrap(keras, network(keras, keras.layers.BatchNormalization(momentum=0.5)))

    process = algorithms.build_weighted_fed_avg(
        model_fn, SGD, average_statistics=True, roles={"*/gamma": "frozen"}
    )
    weights, _ = one_round(process, batches(4))
    np.testing.assert_allclose(weights.non_trainable[0], batches(4)[0]["x"].mean(0) / 2, rtol=1e-5)
    assert list(weights.trainable[0]) == [1, 1, 1]


def test_a_stateful_recurrent_model_keeps_its_state_between_batches(keras):
    recurrent = keras.layers.GRU(2, stateful=True)
    stack = [keras.layers.Embedding(4, 3), recurrent, keras.layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((3,), batch_size=2, dtype="int32"), *stack])
    spec = collections.OrderedDict(
        x=tf.TensorSpec([2, 3], tf.int32), y=tf.TensorSpec([2], tf.int32)
    )
    data = [{"x": np.int32([[0, 1, 2], [3, 3, 1]]), "y": np.int32([0, 1])}] * 2
    process = algorithms.build_weighted_fed_avg(
        lambda: models.from_keras_model(model, loss_of(keras), spec), SGD, roles={"*": "averaged"}
    )
    weights, _ = one_round(process, data)
    train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.5), data)
    assert_weights(weights.trainable, model)


def test_each_model_has_the_same_names_for_its_metrics(keras):
    def model_fn():
        lookup = keras.layers.StringLookup(vocabulary=["no", "yes"], output_mode="multi_hot")
        first = keras.initializers.Constant([[0.0], [-9.0], [9.0]])
        dense = keras.layers.Dense(1, "sigmoid", kernel_initializer=first)
        model = keras.Sequential([keras.Input((1,), dtype="string"), lookup, dense])
        spec = tf.TensorSpec([None, 1], tf.string), tf.TensorSpec([None, 1])
        loss = keras.losses.BinaryCrossentropy()
        return models.from_keras_model(model, loss, spec, metrics=[keras.metrics.Precision()])

    keras.metrics.Precision()
    batch = np.array([["yes"], ["no"], ["yes"]]), np.float32([[1], [1], [0]])
    assert one_round(algorithms.build_fed_sgd(model_fn), [batch])[1]["precision"] == 0.5


def test_a_functional_model_trains_as_the_keras_one(keras):
    make_metrics = {"accuracy": keras.metrics.SparseCategoricalAccuracy}
    functional = models.functional_model_from_keras(
        network(keras), loss_of(keras), SPEC, make_metrics
    )
    (batch,) = data = batches(8)
    model = network(keras)
    accuracy = make_metrics["accuracy"]()(batch["y"], model(batch["x"])).numpy()
    predictions = functional.predict_on_batch(functional.initial_weights, batch["x"])
    np.testing.assert_allclose(predictions, model(batch["x"]), rtol=1e-6)
    train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.5), data)

    weights, measured = one_round(algorithms.build_weighted_fed_avg(functional, SGD), data)
    assert_weights(weights.trainable, model)
    assert measured == {"accuracy": accuracy}
    process = algorithms.build_weighted_fed_avg(
        lambda: models.model_from_functional(functional), SGD
    )
    assert_weights(one_round(process, data)[0].trainable, model)


def test_a_custom_algorithm_makes_its_model_inside_a_computation(keras):
    def model_fn():
        return wrap(keras, network(keras, keras.layers.Dropout(0.0)))

    weights_type = models.weights_type_from_model(model_fn)

    @tf.function
    def descend(model, optimizer, dataset):
        variables = model.trainable_variables
        for batch in dataset:
            with tf.GradientTape() as tape:
                loss = model.forward_pass(batch).loss
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return variables, model.report_local_unfinalized_metrics()

    @tff.tensorflow.computation(tff.SequenceType(SPEC))
    def client(dataset):
        return descend(model_fn(), keras.optimizers.SGD(0.5), dataset)

    assert weights_type.trainable.is_equivalent_to(client.type_signature.result[0])
    weights, unfinalized = client(batches(4, 2))
    model = network(keras)
    train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.5), batches(4, 2))
    assert_weights(weights, model)
    assert unfinalized["num_examples"] == [6]


class Mean(models.VariableModel):
    """Learns the mean of `y`. What it reports is a function of its variables."""

    non_trainable_variables = ()

    @property
    def input_spec(self):
        return collections.OrderedDict(x=tf.TensorSpec([None]), y=tf.TensorSpec([None]))

    def __init__(self):
        self._mean = tf.Variable(0.0)
        self._largest = tf.Variable(0.0, trainable=False)

    @property
    def trainable_variables(self):
        return [self._mean]

    @property
    def local_variables(self):
        return [self._largest]

    def predict_on_batch(self, x, training=True):
        return tf.zeros_like(x) + self._mean

    @tf.function
    def forward_pass(self, batch, training=True):
        self._largest.assign(tf.maximum(self._largest, tf.reduce_max(batch["y"])))
        predictions = self.predict_on_batch(batch["x"])
        return models.BatchOutput(tf.reduce_mean((predictions - batch["y"]) ** 2), predictions)

    def report_local_unfinalized_metrics(self):
        return collections.OrderedDict(square=[self._largest**2, 1.0])

    def metric_finalizers(self):
        return collections.OrderedDict(square=lambda sums: sums[0] / sums[1])

    def reset_metrics(self):
        self._largest.assign(0.0)


def numbers(*values):
    return [{"x": np.zeros(1, "f"), "y": np.float32([value])} for value in values]


def test_a_model_of_ones_own():
    data = numbers(4, 2), numbers(3), []
    weights, measured = one_round(algorithms.build_weighted_fed_avg(Mean, SGD), *data)
    assert weights.trainable == [pytest.approx((2 * 2 + 3) / 3)]
    assert measured["square"] == pytest.approx((16 + 9 + 0) / 3)
    evaluation = algorithms.build_fed_eval(Mean)
    report = evaluation.next(evaluation.initialize(), data).metrics["client_work"]["eval"]
    assert report["total_rounds_metrics"] == measured


def test_a_process_has_accessors_that_work_inside_a_computation():
    process = algorithms.build_weighted_fed_avg(Mean, SGD)

    @tff.tensorflow.computation(process.state_type.member)
    def doubled(state):
        hparams = tf.nest.map_structure(lambda rate: 2 * rate, process.get_hparams(state))
        state = process.set_model_weights(state, process.get_model_weights(state))
        return process.set_hparams(state, hparams)

    assert doubled(process.initialize()).finalizer == {"learning_rate": 2}


def test_optimizers_work_eagerly_in_functions_and_in_computations():
    def two_steps(rate, weights):
        optimizer = optimizers.build_sgdm(rate, momentum=0.5)
        state = optimizer.initialize([tf.TensorSpec.from_tensor(weight) for weight in weights])
        for _ in tf.range(2):
            state, weights = optimizer.next(state, weights, [tf.ones([2])])
        return weights

    function = tf.function(two_steps)
    computation = tff.tensorflow.computation(function, np.float32, [(np.float32, [2])])
    for run in (two_steps, function, computation):
        assert list(run(tf.constant(2.0), [tf.zeros([2])])[0]) == [-5, -5]


def test_a_finalizer_rejects_by_a_rule_of_ones_own():
    def too_large(state, update):
        return update[0] > 1, collections.OrderedDict(size=update[0])

    weights_type = models.weights_type_from_model(Mean)
    finalizer = templates.build_apply_optimizer_finalizer(SGD, weights_type, too_large)
    for update, wanted in ((1.0, -0.5), (2.0, 0.0)):
        output = finalizer.next(finalizer.initialize(), models.ModelWeights([0.0], []), [update])
        assert (output.result.trainable, output.measurements) == ([wanted], {"size": update})
    assert templates.reject_non_finite_update((), [tf.constant(np.inf)])[0]


def test_samples_of_metrics_gather_over_rounds():
    finalizers = {"half": lambda total: total / 2}
    process = metrics.FinalizeThenSampleFactory(3).create(finalizers, {"half": np.float32})
    first = process.next(process.initialize(), [{"half": 2.0}, {"half": 4.0}])
    now, overall = process.next(first.state, [{"half": 6.0}, {"half": 8.0}]).result
    assert sorted(now["half"]) == [3, 4]
    assert len(set(overall["half"]) & {1, 2, 3, 4}) == 3


def test_the_counters_count():
    counters = [metrics.NumExamplesCounter(), metrics.NumBatchesCounter("steps")]
    process = algorithms.build_fed_sgd(lambda: wrap(tf.keras, network(tf.keras), metrics=counters))
    _, measured = one_round(process, batches(4, 2))
    assert list(measured) == ["num_examples", "steps", "loss", "num_batches"]
    assert (measured["num_examples"], measured["steps"]) == (6, 2)


def test_bad_keras_arguments_are_refused(keras):
    model, loss = network(keras), loss_of(keras)
    for error, message, arguments in [
        (TypeError, "keras_model must be", (None, loss, SPEC)),
        (TypeError, "a loss must be", (model, 3, SPEC)),
        (ValueError, "1 outputs, but 2 losses", (model, [loss, loss], SPEC)),
        (ValueError, "1 outputs, but 2 loss_weights", (model, loss, SPEC, [1.0, 2.0])),
        (ValueError, "'x' and 'y'", (model, loss, {"a": SPEC["x"], "b": SPEC["y"]})),
        (TypeError, "expected a Keras metric", (model, loss, SPEC, None, [3])),
    ]:
        with pytest.raises(error, match=message):
            models.from_keras_model(*arguments)
    with pytest.raises(ValueError, match="batch normalization"):
        normalized = network(keras, keras.layers.BatchNormalization())
        models.functional_model_from_keras(normalized, loss, SPEC)
    model.compile(loss=loss)
    with pytest.raises(ValueError, match="must not be compiled"):
        wrap(keras, model)


@pytest.mark.parametrize(("kind", "op"), [("LSTM", b"BlockLSTMGradV2"), ("GRU", b"HansaGruGrad")])
@pytest.mark.parametrize(("activation", "is_one_op"), [("tanh", True), ("softsign", False)])
def test_a_recurrent_layer_trains_as_in_keras(keras, kind, op, activation, is_one_op):
    layer = getattr(keras.layers, kind)
    both_ways = keras.layers.Bidirectional(layer(5, activation, return_sequences=True))
    model = network_of_sequences(keras, both_ways, layer(3, activation))
    process = algorithms.build_weighted_fed_avg(lambda: wrap(keras, model), SGD)
    state = process.next(process.initialize(), [batches(2, 3)]).state
    train_eagerly(model, loss_of(keras), keras.optimizers.SGD(0.5), batches(2, 3))
    assert_weights(process.get_model_weights(state).trainable, model)
    serialized = tff.framework.serialize_computation(process.next).SerializeToString()
    assert (op in serialized) == is_one_op


def network_of_sequences(keras, *middle):
    last = keras.layers.Dense(2, "softmax")
    return keras.Sequential([keras.Input((3,)), keras.layers.Reshape((3, 1)), *middle, last])
