"""Random shapes, tensors and attributes for one trial. Every range includes both of its ends."""

import random

import numpy as np

import tensorflow as tf

FLOATS = [tf.float32, tf.float64, tf.float16, tf.bfloat16]
SIGNED = [tf.int32, tf.int64, tf.int8, tf.int16]
INTEGERS = [*SIGNED, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
COMPLEX = [tf.complex64, tf.complex128]
REAL = FLOATS + INTEGERS
NUMBERS = REAL + COMPLEX
ALL = [*NUMBERS, tf.bool, tf.string]

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan]
WORDS = [b"", b"a", b"b", b"ab", b"Hello, world", b" two  spaces ", b"12", "naïve".encode()]


class Draw:
    def __init__(self, seed: str, dtype: tf.DType, op: str = "", plain: bool = False):
        self.dtype = dtype
        # The op on trial, for cases that several share.
        self.op = op
        # In a plain trial nothing is rare or special, so that gradients are defined.
        self.plain = plain
        self.feeds = {}
        self._open_batch = False
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(self.random.getrandbits(64))
        # The dtype of indices, axes and sizes, for ops that take either.
        self.index = self.choice(tf.int32, tf.int64)

    def become_client(self, number, *, open_batch):
        """Clients get the same shapes and attributes, but other elements.

        With `open_batch`, the first axis of a feed may have any size.
        """
        self.rng = self.rng.spawn(number + 1)[number]
        self._open_batch = open_batch

    def choice(self, *options):
        return self.random.choice(options)

    def flag(self):
        return self.choice(False, True)

    def rarely(self, rare, usual):
        return rare if self.random.random() < 0.1 and not self.plain else usual

    def int(self, low, high):
        return self.random.randint(low, high)

    def axis(self, rank):
        """May be negative, and is rarely out of range."""
        return self.rarely(self.choice(rank, -rank - 1), self.int(-rank, max(rank - 1, 0)))

    def shape(self, min_rank=0, max_rank=None, *, empty=True):
        """Of rank up to 4, or `shape(2, 2)` for a matrix. Some sizes are 0 unless `empty=False`."""
        rank = self.int(min_rank, max(min_rank, 4) if max_rank is None else max_rank)
        sizes = [self.int(1, 4) for _ in range(rank)]
        if sizes:
            # One long axis reaches the vector loops.
            long = self.choice(sizes[0], sizes[0], self.int(5, 37))
            sizes[self.int(0, rank - 1)] = self.rarely(0, long) if empty else long
        return sizes

    def broadcast_shapes(self, count=2):
        """Shapes that broadcast together, and rarely do not."""
        shape = self.shape()

        def part():
            sizes = [self.choice(size, size, size, 1) for size in shape]
            return self.choice(shape, sizes[self.int(0, len(shape)) :])

        return [self.rarely(self.shape(), shape), *(part() for _ in range(count - 1))][
            :: self.choice(1, -1)
        ]

    def ints(self, shape, low, high, dtype=None):
        """Integers, by default of dtype `index`."""
        values = self.rng.integers(low, max(low, high), shape, endpoint=True)
        return self.array(values, dtype or self.index)

    def array(self, values, dtype=None):
        """The given values, by default of dtype `index`."""
        return np.asarray(values).astype(tf.as_dtype(dtype or self.index).as_numpy_dtype)

    def tensor(self, shape=None, dtype=None, low=-4, high=4, *, special=False):
        """With `special`, some elements are zeros, infinities, NaN or an integer's extremes."""
        shape = self.shape() if shape is None else shape
        dtype = tf.as_dtype(dtype or self.dtype)
        if dtype == tf.string:
            return self._pick(np.array(WORDS, object), shape)
        if dtype == tf.bool:
            return self.ints(shape, 0, 1, dtype)
        if dtype.is_integer:
            values = self.ints(shape, max(int(low), dtype.min), int(high), dtype)
            extremes = [dtype.min, dtype.max, 0]
        else:
            values = self.rng.uniform(low, high, shape)
            if dtype.is_complex:
                values = values + 1j * self.rng.uniform(low, high, shape)
            values = self.array(values, dtype)
            extremes = [0, 1] if dtype.is_complex else SPECIAL
        if special and not self.plain:
            others = self._pick(np.array(extremes, dtype.as_numpy_dtype), shape)
            values = np.where(self.rng.random(shape) < 0.2, others, values)
        return values

    def feed(self, value):
        """In a `function` or a `graph`: a tensor that is fed with this NumPy value."""
        value = tf.make_ndarray(tf.make_tensor_proto(value))
        shape = [None, *value.shape[1:]] if self._open_batch and value.ndim else value.shape
        with tf.init_scope():
            placeholder = tf.compat.v1.placeholder(tf.as_dtype(value.dtype), shape)
        self.feeds[placeholder.name] = value
        return placeholder

    def _pick(self, options, shape):
        return np.asarray(options[self.rng.integers(len(options), size=shape)], options.dtype)
