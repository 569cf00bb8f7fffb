"""Hansa and TensorFlow each bring Protocol Buffers, oneDNN and RE2 into the process."""

import os
import pathlib
import subprocess
import sys

import pytest

import hansa

WORK = """
import numpy as np

def work(x):
    matches = tf.strings.regex_full_match(tf.strings.as_string(tf.size(x)), "[0-9]+")
    return tf.reduce_sum(x @ x) + tf.cast(matches, tf.float32)

ones = np.ones((128, 128), np.float32)
traced = hansa.tensorflow.computation(work, (np.float32, [None, None]))
copy = hansa.framework.deserialize_computation(hansa.framework.serialize_computation(traced))
print(copy(ones), work(ones).numpy())
hansa.backends.native.set_execution_context(engine="tensorflow")
print(copy(ones))
"""


@pytest.mark.parametrize("order", ["hansa, tensorflow as tf", "tensorflow as tf, hansa"])
def test_both_work_in_either_order(order):
    env = os.environ | {"PYTHONPATH": str(pathlib.Path(hansa.__file__).parents[1])}
    command = [sys.executable, "-c", f"import {order}\n{WORK}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == [128**3 + 1] * 3
