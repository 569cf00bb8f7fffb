"""Matrix factorisation by federated reconstruction: users' embeddings never leave their clients."""

import argparse
import collections

import numpy as np
import tensorflow as tf

import hansa as tff

keras = tf.keras

ITEMS, TASTES, RATINGS_PER_USER, BATCH_SIZE = 60, 3, 40, 5
SPEC = collections.OrderedDict(
    x=tf.TensorSpec([None], tf.int32), y=tf.TensorSpec([None], tf.float32)
)


def make_users(count, random):
    """A rating is a user's tastes times an item's traits, plus a little noise."""
    traits = random.normal(size=(ITEMS, TASTES))
    users = []
    for _ in range(count):
        items = random.choice(ITEMS, RATINGS_PER_USER, replace=False)
        ratings = traits[items] @ random.normal(size=TASTES) + random.normal(0, 0.1, len(items))
        examples = collections.OrderedDict(x=items.astype("int32"), y=ratings.astype("float32"))
        users.append(tf.data.Dataset.from_tensor_slices(examples).batch(BATCH_SIZE))
    return users


def model_fn():
    # A client is one user, so the user's embedding is the kernel of a layer with one output.
    items = keras.layers.Embedding(ITEMS, TASTES, keras.initializers.RandomNormal(0, 0.5, seed=1))
    user = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    item = keras.Input((), dtype="int32")
    return tff.learning.models.ReconstructionModel.from_keras_model_and_layers(
        keras.Model(item, user(items(item))[:, 0]),
        global_layers=[items],
        local_layers=[user],
        input_spec=SPEC,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer rounds")
    rounds = 30 if parser.parse_args().short else 100
    tff.framework.set_default_context(tff.backends.native.ExecutionContext(engine="native"))
    random = np.random.default_rng(0)
    users = make_users(250, random)
    training_users, new_users = users[:200], users[200:]

    shared = {
        "loss_fn": keras.losses.MeanSquaredError,
        "metrics_fn": lambda: [keras.metrics.MeanAbsoluteError()],
        "reconstruction_optimizer_fn": tff.learning.optimizers.build_sgdm(0.1),
        "dataset_split_fn": tff.learning.models.ReconstructionModel.build_dataset_split_fn(
            recon_epochs=5, split_dataset=True
        ),
    }
    training = tff.learning.algorithms.build_fed_recon(
        model_fn, client_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0), **shared
    )
    evaluation = tff.learning.algorithms.build_fed_recon_eval(model_fn, **shared)

    def error_on_new_users(state):
        weights = training.get_model_weights(state)
        output = evaluation.next(
            evaluation.set_model_weights(evaluation.initialize(), weights), new_users
        )
        return output.metrics["client_work"]["eval"]["current_round_metrics"]["mean_absolute_error"]

    state = training.initialize()
    before = error_on_new_users(state)
    for number in range(1, rounds + 1):
        cohort = [training_users[i] for i in random.choice(len(training_users), 20, replace=False)]
        state, metrics = training.next(state, cohort)
        if number % 10 == 0:
            print(f"round {number}: loss {metrics['client_work']['train']['loss']:.3f}")
    after = error_on_new_users(state)
    print(f"mean error on users who never trained: {before:.2f} before, {after:.2f} after")
    if not after < before / 2:
        raise SystemExit("the model did not learn")


if __name__ == "__main__":
    main()
