"""Each translation gives JAX's own values, for batches of any size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hansa

RANDOM = np.random.default_rng(0)
ODD = np.float32([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 3e9, -3e9, np.inf, -np.inf, np.nan])
INTEGERS = np.int32([0, 1, -1, 7, -7, 31, 32, 33, 2**31 - 1, -(2**31)])


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def check(function, *arguments, tolerance=2e-5):
    """The first axis of each argument is left open."""
    types = [hansa.TensorType(x.dtype, [None, *x.shape[1:]]) for x in arguments]
    computation = hansa.jax.computation(lambda given: function(*given), tuple(types))
    found, expected = computation(arguments), jax.jit(function)(*arguments)
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    for index, (ours, theirs) in enumerate(pairs):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), index
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=str(index))
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=str(index))


def with_gradients(*functions):
    """Each function's value, and its gradients by the floating-point arguments."""

    def both(*arguments):
        results = []
        for function in functions:
            value, pull = jax.vjp(function, *arguments)
            results.append([value, [x for x in pull(jnp.cos(value)) if x.dtype == np.float32]])
        return results

    return both


def test_smooth_functions():
    names = "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh exp exp2 expm1 log"
    functions = [getattr(jnp, name) for name in f"{names} log1p sqrt cbrt square".split()]
    functions += [lax.rsqrt, lax.erf, lax.erfc, lax.erf_inv, jax.nn.gelu, jax.nn.silu, jax.nn.elu]
    functions += [jax.nn.softplus, lambda x: x**x, lambda x: x**-3, lambda x: x**0 + x**5]
    functions += [lambda x: jnp.arctan2(x, 1 - x), lambda x: lax.clamp(0.2, x, 0.6)]
    check(with_gradients(*functions), np.float32([0.01, 0.3, 0.5, 0.7, 0.99]))


def test_special_values():
    def function(x):
        pairs = x[:, None], ODD
        return [
            [f(x) for f in (jnp.round, lax.round, jnp.floor, jnp.ceil, jnp.sign, jnp.isfinite)],
            [x.astype(kind) for kind in (np.int32, np.uint8, np.bool_, np.float16)],
            [f(*pairs) for f in (jnp.maximum, jnp.minimum, jnp.less, jnp.not_equal, jnp.fmod)],
            jnp.nextafter(x[:, None] + 4, ODD).view(np.int32) * (x == x)[:, None] * (ODD == ODD),
            lax.erf_inv(x),
            [x.argmax(), x.argmin(), x.max(), x.min(), jnp.sort(x), jnp.argsort(x)],
            jnp.searchsorted(np.sort(ODD), x),
        ]

    check(function, ODD)


def test_integers():
    def function(x):
        a, b = jnp.broadcast_arrays(x[:, None], INTEGERS)
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        return [
            [f(a, b) for f in (*shifts, lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor)],
            [x // 3, x % -3, ~x, -x.astype(np.uint32), abs(x), x**2, (x > 0) < (x > 5)],
            lax.select_n(x % 3, x, x + 1, x * 2),
            [(x > 0).any(), (x > 0).all(), (x > 0).max(), x.view(np.uint8)],
        ]

    check(function, INTEGERS)


def test_layouts():
    functions = [
        lambda x: x.reshape(-1, 4).T,
        lambda x: lax.reshape(x, (x.shape[0], 12), (0, 2, 1)),
        lambda x: jnp.concatenate([x, x[:, ::2] * 2], 1)[:, 1:, ::-1],
        lambda x: jnp.stack(jnp.split(x, 2, 2), 1) + jnp.unstack(x, axis=1)[1].sum(),
        lambda x: lax.pad(x, x[0, 0, 0], [(1, 0, 0), (-1, 2, 1), (0, -1, 2)]),
        lambda x: jnp.tile(x, (1, 2, 1)) * jnp.arange(x.shape[0])[:, None, None],
        lambda x: jnp.roll(x, 1, 0)[1:] + jnp.tril(x)[:-1],
        lambda x: jnp.diagonal(x, 0, 1, 2) / x.size,
    ]
    check(with_gradients(*functions), normal(5, 3, 4))


def test_reductions_and_products():
    w = normal(4, 6)
    functions = [
        lambda x: x[0].prod(0) + x.max((0, 1)) + x.min() + x.var(0).sum(),
        lambda x: jax.nn.logsumexp(x, 1) + jnp.cumsum(x, 0)[:, 0] + lax.cumprod(x, 1, True)[:, 0],
        lambda x: lax.cummax(x, 2) + lax.cummin(x, 1, True),
        lambda x: jnp.sort(x, 1) + lax.top_k(x, 2)[0].sum(),
        lambda x: x @ w,
        lambda x: jnp.einsum("bij,bkj->ikb", x, x),
        lambda x: jnp.einsum("bi,bj->ij", x[:, 0], x[:, :, 1]) + jnp.vdot(x, x),
    ]
    check(with_gradients(*functions), normal(5, 3, 4))
    ties = RANDOM.integers(3, size=(4, 9)).astype(np.int32)
    check(lambda x: [lax.top_k(x, 4), jnp.lexsort([x, x[:, ::-1]]), jnp.argsort(x, 0)], ties)


def test_indexing():
    def function(x, i):
        rows = jnp.arange(x.shape[0])
        functions = [
            lambda x: x[rows, i],
            lambda x: x[:, i, 1:3],
            lambda x: x.at[:, :, i].get(mode="fill", fill_value=7),
            lambda x: jnp.take_along_axis(x, i[:, None, None], 1, mode="clip"),
            lambda x: jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, 1), (2, 3)))(x, i),
            lambda x: lax.dynamic_slice(x, (i[1], i[0], i[2]), (1, 2, 4)),
            lambda x: lax.dynamic_update_slice(x, x[:, :2, :3] * 2, (0, i[1], i[2])),
            lambda x: x.at[rows, i].set(x[:, 0] * 3),
            lambda x: x.at[:, i, :2].add(1.5).at[0, 1].subtract(x[0, 0]),
            lambda x: x.at[rows, i].max(0.1, mode="clip").at[rows, :, i].min(0.2),
            lambda x: jax.ops.segment_sum(x, i, 3),
        ]
        return with_gradients(*functions)(x)

    check(function, normal(5, 3, 4), np.int32([1, 9, -1, 0, 1]))


@pytest.mark.parametrize(
    ("layout", "kernel", "options"),
    [
        ("NHWC HWIO", (3, 2, 4, 5), {"window_strides": (2, 3), "padding": "SAME"}),
        ("NHWC HWIO", (3, 3, 4, 2), {"window_strides": (3, 2), "padding": [(4, -1), (0, 3)]}),
        ("NCHW OIHW", (3, 7, 2, 2), {"rhs_dilation": (2, 1)}),
        ("NHWC HWIO", (3, 3, 4, 2), {"lhs_dilation": (2, 2), "padding": [(2, 1), (3, 0)]}),
        ("NHWC HWIO", (3, 3, 1, 8), {"window_strides": (2, 2), "feature_group_count": 4}),
        ("NHWC HWIO", (2, 3, 2, 6), {"padding": "SAME", "feature_group_count": 2}),
        ("NWC WIO", (3, 4, 5), {"window_strides": (2,), "padding": "SAME"}),
    ],
)
def test_convolution(layout, kernel, options):
    images, filters = layout.split()
    options = {"window_strides": (1, 1), "padding": "VALID", **options}
    w = normal(*kernel) / 4

    def convolve(x, w):
        return lax.conv_general_dilated(
            x, w, dimension_numbers=(images, filters, images), **options
        )

    shape = (3, 7, 8, 4) if len(kernel) == 4 else (3, 8, 4)
    check(lambda x: with_gradients(convolve)(x, w), normal(*shape), tolerance=1e-4)


def test_pooling():
    def pool(start, operation, window, strides, padding, **more):
        return lambda x: lax.reduce_window(x, start, operation, window, strides, padding, **more)

    functions = [
        pool(-np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        pool(-np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        pool(np.inf, lax.min, (1, 2, 1, 1), (1, 1, 1, 1), "SAME"),
        pool(0.0, lax.add, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"),
        pool(0.0, lax.add, (1, 2, 2, 2), (1, 1, 2, 1), "VALID", window_dilation=(1, 2, 1, 1)),
    ]
    # Rounding makes ties, whose gradient goes to the first.
    check(with_gradients(*functions), normal(2, 7, 6, 4).round())


def test_control_flow():
    def scanned(x):
        def step(carry, column):
            return jnp.tanh(carry * column + x.mean()), carry.sum(1)

        last, each = lax.scan(step, jnp.ones_like(x[:, 0]), x.swapaxes(0, 1), reverse=True)
        return last + each.sum(0)[:, None]

    def nested(x):
        def outer(i, y):
            return lax.fori_loop(0, 2, lambda j, z: jnp.sin(z + i * j), y) / x.shape[0]

        return lax.fori_loop(0, 3, outer, x)

    def branches(x):
        picked = lax.switch(x.argmax() % 3, [jnp.sin, jnp.zeros_like, lambda y: y * x], x)
        return lax.cond(x.sum() > 0, jnp.exp, lambda y: y.reshape(-1).reshape(y.shape), picked)

    def halve(x):
        return lax.while_loop(lambda y: abs(y).max() > 0.1, lambda y: y / 2, x)

    differentiable = (
        scanned,
        nested,
        branches,
        lambda x: lax.map(jnp.sum, x),
        jax.checkpoint(nested),
    )
    x = normal(5, 3, 4)
    for given in (x, -x[:2]):
        check(lambda x: [with_gradients(*differentiable)(x), halve(x), jax.vmap(halve)(x)], given)


def test_custom_gradient():
    reverse = jax.custom_vjp(lambda x: x)
    reverse.defvjp(lambda x: (x, None), lambda _, g: (-2 * g,))
    check(with_gradients(lambda x: reverse(x) ** 2 + lax.stop_gradient(x)), normal(3, 2))


def test_random_numbers_are_jaxs():
    constant = jax.random.key(5)

    def function(seeds):
        key, rows = jax.random.fold_in(jax.random.key(seeds[0]), seeds[1]), seeds.shape[0]
        keys = jax.random.split(key, 4)
        return [
            jax.random.key_data(keys),
            jax.random.bits(keys[0], (2, rows, 3)),
            jax.random.bits(jax.random.PRNGKey(seeds[2]), (3,), np.uint8),
            jax.random.bernoulli(constant, 0.3, (rows, 9)),
            jax.vmap(lambda own: jax.random.normal(own, (500,)))(keys),
            jax.random.truncated_normal(keys[1], -2, 2, (rows,)),
            jax.random.randint(keys[2], (rows,), -5, 50),
            jax.random.permutation(keys[3], 10),
        ]

    check(function, np.int32([-3, 8, 1]))
