"""Federated reconstruction, k-means and personalisation."""

import collections

import numpy as np
import tensorflow as tf

SPEC = collections.OrderedDict(
    x=tf.TensorSpec([None, 3], tf.float32), y=tf.TensorSpec([None, 1], tf.float32)
)


def examples(seed, count):
    random = np.random.default_rng(seed)
    x, y = (random.normal(size=(count, width)).astype(np.float32) for width in (3, 1))
    return tf.data.Dataset.from_tensor_slices(collections.OrderedDict(x=x, y=y))


def keras_model():
    first = tf.constant_initializer(np.linspace(-1, 1, 6).reshape(3, 2))
    return tf.keras.Sequential(
        [
            tf.keras.Input((3,)),
            tf.keras.layers.Dense(2, "tanh", kernel_initializer=first),
            tf.keras.layers.Dense(1, kernel_initializer="ones"),
        ]
    )


def two_rounds(process, data):
    state, rounds = process.initialize(), []
    for _ in range(2):
        rounds.append(process.next(state, data))
        state = rounds[-1].state
    return {"type": str(process.next.type_signature), "rounds": rounds}


def reconstruction(tff):
    def model_fn():
        model = keras_model()
        return tff.learning.models.ReconstructionModel.from_keras_model_and_layers(
            model, global_layers=model.layers[:1], local_layers=model.layers[1:], input_spec=SPEC
        )

    algorithms, optimizers = tff.learning.algorithms, tff.learning.optimizers
    # All batches are full, since TFF counts each batch once in the loss, and Hansa each example.
    data = [examples(seed, count).batch(3) for seed, count in enumerate((12, 9, 3))]
    shared = {
        "loss_fn": tf.keras.losses.MeanSquaredError,
        "metrics_fn": lambda: [tf.keras.metrics.MeanAbsoluteError()],
    }
    customized = algorithms.build_fed_recon(
        model_fn,
        server_optimizer_fn=optimizers.build_sgdm(0.5, momentum=0.9),
        reconstruction_optimizer_fn=optimizers.build_adagrad(0.2),
        dataset_split_fn=tff.learning.models.ReconstructionModel.build_dataset_split_fn(2, 3, 2),
        client_weighting=lambda metrics: metrics["loss"][0],
        **shared,
    )
    return {
        "default": two_rounds(algorithms.build_fed_recon(model_fn, **shared), data),
        "customized": two_rounds(customized, data),
        "evaluation": two_rounds(algorithms.build_fed_recon_eval(model_fn, **shared), data),
    }


def kmeans(tff):
    data = [examples(seed, 9).map(lambda example: example["x"]) for seed in range(3)]
    return two_rounds(tff.learning.algorithms.build_fed_kmeans(4, (3,), random_seed=(7, 8)), data)


def personalization(tff):
    def model_fn():
        return tff.learning.models.from_keras_model(
            keras_model(), tf.keras.losses.MeanSquaredError(), SPEC
        )

    @tf.function
    def evaluate(model, data):
        model.reset_metrics()
        for batch in data.batch(4):
            model.forward_pass(batch, training=False)
        sums = model.report_local_unfinalized_metrics()
        finalizers = model.metric_finalizers()
        return collections.OrderedDict((name, finalizers[name](sums[name])) for name in sums)

    def strategy():
        optimizer = tf.keras.optimizers.SGD(0.1, momentum=0.5)

        @tf.function
        def tune(model, train, test):
            def step(count, batch):
                with tf.GradientTape() as tape:
                    output = model.forward_pass(batch)
                gradients = tape.gradient(output.loss, model.trainable_variables)
                optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
                return count + output.num_examples

            count = train.batch(2).repeat(2).reduce(0, step)
            return collections.OrderedDict(seen=count, final=evaluate(model, test))

        return tune

    computation = tff.learning.algorithms.build_personalization_eval_computation(
        model_fn, collections.OrderedDict(momentum=strategy), evaluate
    )
    weights = tff.learning.models.ModelWeights.from_model(model_fn()).convert_variables_to_arrays()
    # The order of a sample is random, so the clients are alike.
    client = collections.OrderedDict(train_data=examples(1, 5), test_data=examples(2, 6))
    return {"type": str(computation.type_signature), "metrics": computation(weights, [client] * 2)}


def results(tff):
    return {part.__name__: part(tff) for part in (reconstruction, kmeans, personalization)}
