"""Trains a Keras classifier with federated averaging, and evaluates it on other clients."""

import example_data
import numpy as np
import tensorflow as tf

import hansa as tff

keras = tf.keras


def to_dataset(images, batch_size):
    return tf.data.Dataset.from_tensor_slices((images.pixels, images.labels)).batch(batch_size)


def make_network():
    return keras.Sequential(
        [
            keras.Input((28, 28)),
            keras.layers.Reshape((28, 28, 1)),
            keras.layers.Conv2D(8, 5, strides=2, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(example_data.CLASSES, activation="softmax"),
        ]
    )


def main():
    options = example_data.parser(__doc__).parse_args()
    rounds, population = (3, 10) if options.short else (30, 100)
    train, test = example_data.load(options)
    clients = [to_dataset(share, 20) for share in example_data.split_at_random(train, population)]
    test_clients = [to_dataset(share, 100) for share in example_data.split_at_random(test, 10)]

    def model_fn():
        return tff.learning.models.from_keras_model(
            make_network(),
            loss=keras.losses.SparseCategoricalCrossentropy(),
            input_spec=clients[0].element_spec,
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        )

    training = tff.learning.algorithms.build_weighted_fed_avg(
        model_fn,
        client_optimizer_fn=tff.learning.optimizers.build_sgdm(0.1),
        server_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0, momentum=0.5),
    )
    state = training.initialize()
    random = np.random.default_rng(0)
    for number in range(1, rounds + 1):
        cohort = [clients[index] for index in random.choice(population, 10, replace=False)]
        state, metrics = training.next(state, cohort)
        seen = metrics["client_work"]["train"]
        print(f"round {number}: loss {seen['loss']:.3f}, accuracy {seen['accuracy']:.1%}")

    weights = training.get_model_weights(state)
    evaluation = tff.learning.algorithms.build_fed_eval(model_fn)
    output = evaluation.next(
        evaluation.set_model_weights(evaluation.initialize(), weights), test_clients
    )
    tested = output.metrics["client_work"]["eval"]["current_round_metrics"]
    print(f"on the test clients: accuracy {tested['accuracy']:.1%}")

    # The weights go back into an ordinary Keras model.
    network = make_network()
    weights.assign_weights_to(network)
    correct = np.argmax(network(test.pixels), axis=1) == test.labels
    print(f"the same in Keras: accuracy {correct.mean():.1%}")


if __name__ == "__main__":
    main()
