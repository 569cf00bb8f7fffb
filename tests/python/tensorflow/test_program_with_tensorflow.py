import asyncio
import collections

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff


def test_a_saved_model_gives_the_released_value(tmp_path):
    manager = tff.program.SavedModelFileReleaseManager(tmp_path)
    for loss in (9.0, 0.5):
        asyncio.run(manager.release({"weights": [np.arange(3)], "loss": loss}, key=1))
    np.testing.assert_equal(
        asyncio.run(manager.get_value(1)), {"weights": [[0, 1, 2]], "loss": 0.5}
    )
    assert tf.saved_model.load(str(tmp_path / "release_1"))()["loss"] == 0.5
    with pytest.raises(tff.program.ReleasedValueNotFoundError):
        asyncio.run(manager.get_value(2))


def test_a_source_of_datasets_is_part_of_a_state(tmp_path):
    source = tff.program.DatasetDataSource([tf.data.Dataset.range(size) for size in (1, 3)])
    assert str(source.federated_type) == "{int64*}@CLIENTS"
    manager = tff.program.FileProgramStateManager(tmp_path)
    state = (source.iterator(), tf.constant([1.5]))
    asyncio.run(manager.save(state, 1))
    iterator, tensor = asyncio.run(manager.load(1, state))
    assert sorted([int(x) for x in dataset] for dataset in iterator.select(2)) == [[0], [0, 1, 2]]
    assert tensor.tolist() == [1.5]
    with pytest.raises(ValueError, match="dataset 1 has the type"):
        tff.program.DatasetDataSource([tf.data.Dataset.range(1), tf.data.Dataset.from_tensors(1.0)])


def test_a_learning_process_takes_ids_and_resumes(tmp_path):
    @tff.tensorflow.computation(np.int64)
    def make_dataset(size):
        def example(number):
            x = tf.reshape(tf.cast(number, tf.float32), [1])
            return collections.OrderedDict(x=x, y=2 * x)

        return tf.data.Dataset.range(size).map(example).batch(2)

    def model_fn():
        layer = tf.keras.layers.Dense(1, kernel_initializer="zeros")
        return tff.learning.models.from_keras_model(
            tf.keras.Sequential([tf.keras.Input([1]), layer]),
            loss=tf.keras.losses.MeanSquaredError(),
            input_spec=make_dataset.type_signature.result.element,
        )

    optimizers = tff.learning.optimizers
    process = tff.simulation.compose_dataset_computation_with_learning_process(
        make_dataset,
        tff.learning.algorithms.build_weighted_fed_avg(
            model_fn, optimizers.build_sgdm(0.01), optimizers.build_adam(0.1)
        ),
    )

    def train(folder, rounds):
        manager = tff.program.FileProgramStateManager(tmp_path / folder)
        state = tff.simulation.run_training_process(
            process, lambda round_num: [round_num, 4], rounds, program_state_manager=manager
        )
        return process.get_model_weights(state).trainable

    train("broken", 2)
    resumed = train("broken", 4)
    assert resumed[0].item() > 0.3
    np.testing.assert_equal(resumed, train("unbroken", 4))
