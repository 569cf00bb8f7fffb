"""`hansa.jax.computation`: its forms, its types and what it refuses."""

import collections
import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hansa
from hansa.structure import Struct

Point = collections.namedtuple("Point", "y x")
VECTOR = hansa.TensorType(np.float32, [None])


def test_the_decorators_forms():
    @hansa.jax.computation
    def one():
        return 1

    @hansa.jax.computation(hansa.TensorType(np.int32, [3]), np.int32)
    def shifted(y, x):
        return jnp.sum(y) + x

    assert (str(one.type_signature), one()) == ("( -> int32)", 1)
    assert str(shifted.type_signature) == "(<y=int32[3],x=int32> -> int32)"
    assert shifted([1, 2, 3], x=4) == 10


def test_it_is_polymorphic_without_types():
    double = hansa.jax.computation(lambda x: jax.tree.map(lambda leaf: leaf * 2, x))
    assert double(2) == 4
    assert double(Point(1.5, 2)) == Point(3.0, 4)
    assert double(Struct([("a", 1), (None, 2)])) == Struct([("a", 2), (None, 4)])


def test_containers_keep_their_order():
    @hansa.jax.computation({"z": np.float32, "a": Point(np.int32, np.bool_)})
    def function(given):
        return {"z": given["a"], "b": [given["z"] + 1, ()]}

    assert str(function.type_signature.result) == "<z=<y=int32,x=bool>,b=<float32,<>>>"
    assert function({"z": 1.0, "a": Point(2, True)}) == {"z": Point(2, True), "b": [2.0, ()]}


def test_in_a_federated_computation():
    norm = hansa.jax.computation(lambda x: jnp.linalg.norm(x))

    @hansa.federated_computation(hansa.type_at_clients(VECTOR))
    def total(vectors):
        return hansa.federated_sum(hansa.federated_map(norm, vectors))

    stored = hansa.framework.serialize_computation(total)
    assert hansa.framework.deserialize_computation(stored)([[3, 4], [], [1, 2, 2]]) == 8


def test_unknown_sizes_are_one_only_where_they_must_be():
    apart = hansa.jax.computation(lambda x, y: x.mean() + y.mean(), VECTOR, VECTOR)
    together = hansa.jax.computation(lambda x, y: (x * y).mean(), VECTOR, VECTOR)
    assert apart([1, 3], [5]) == 7
    assert together([1, 3], [2, 2]) == 4
    with pytest.raises(hansa.ExecutionError, match="first axes must have one size"):
        together([1, 3], [5])


def test_64_bits_must_be_enabled():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        hansa.jax.computation(lambda x: x, np.float64)
    jax.config.update("jax_enable_x64", True)
    try:
        assert hansa.jax.computation(lambda x: x + 1, np.int64)(2**40) == 2**40 + 1
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize(
    ("function", "spec", "error", "message"),
    [
        (lambda x: x, np.str_, ValueError, "no strings"),
        (lambda x: x, hansa.SequenceType(np.int32), TypeError, "sequence_reduce"),
        (lambda x: x / len(x), VECTOR, ValueError, r"x.shape\[0\] for len"),
        (lambda x: x if x.shape[0] > 4 else -x, VECTOR, ValueError, "a size that varies"),
        (lambda x: jax.random.key(x), np.int32, TypeError, "key_data"),
        (lambda x: jax.random.bits(jax.random.key(x, impl="rbg")), np.int32, ValueError, "default"),
        (lambda x: hansa.jax.computation(lambda: 1)() + x, np.int32, TypeError, "another comput"),
    ],
)
def test_refusals(function, spec, error, message):
    with pytest.raises(error) as caught:
        hansa.jax.computation(function, spec)
    # The rest quotes this file's line.
    assert re.search(message, str(caught.value).partition("\n  at ")[0])


def test_each_unknown_primitive_is_listed_with_its_line():
    def function(x):
        jax.debug.print("{}", x)
        y = jnp.linalg.cholesky(x)
        return jax.lax.cond(x[0, 0] > 0, lambda: jax.lax.digamma(y), lambda: y)

    with pytest.raises(ValueError, match="cannot convert function") as caught:
        hansa.jax.computation(function, hansa.TensorType(np.float32, [2, 2]))
    first = inspect.getsourcelines(function)[1]
    for offset, name in enumerate(["debug_", "cholesky", "digamma"], start=1):
        assert f"{__file__}:{first + offset}: the primitive '{name}" in str(caught.value)
