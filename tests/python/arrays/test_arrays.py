"""Local computations on arrays, beside NumPy itself."""

import collections

import numpy as np
import pytest

import hansa
from hansa import arrays

RANDOM = np.random.default_rng(7)
X = RANDOM.uniform(0.1, 0.9, (4, 3)).astype(np.float32)
W = RANDOM.normal(size=(3, 2)).astype(np.float32)
LABELS = np.array([0, 1, 1, 0], np.int32)
TYPES = (np.float32, [None, 3]), (np.float32, [3, 2]), (np.int32, [None])

CASES = """
x + 1; 2 - x; x * x / 3; -x; +x; x**2; x**1.5; 2.0**x; abs(w); x // 0.25; x % 0.25; y / 2; y + 0.5
x > 0.5; (x <= 0.3) | ~(x != x); (y == 1) & (y >= 0); y ^ 3; y << 2; x * y[:, None]; x + np.ones(3)
np.exp(x); np.log(x); np.log1p(x); np.expm1(x); np.log2(x); np.log10(x); np.sqrt(x); np.tanh(x)
np.sin(x); np.cos(x); np.tan(x); np.arcsin(x); np.arccos(x); np.arctan(x); np.arctan2(x, 2)
np.sinh(x); np.cosh(x); np.arcsinh(x); np.arccosh(x + 1); np.arctanh(x); np.reciprocal(x)
np.floor(w); np.ceil(w); np.round(w, 1); np.sign(w); np.isfinite(w); np.isnan(w); np.isinf(w)
np.maximum(w, 0); np.minimum(0, w); np.clip(w, -0.5, 0.5); w.clip(0); np.logaddexp(w, 0)
np.where(w > 0, w, 0); np.where(y, 1.0, 2.0); np.logical_and(y, 1); np.logical_not(y)
np.logical_or(y, 0); np.logical_xor(y, 1); x.astype(np.float64); (w * 9).astype(np.int32)
x.sum(); x.sum(0); np.sum(x, axis=-1, keepdims=True); x.mean((0, 1)); (y == 1).mean(); x.prod(1)
(y == 1).sum(); x.max(); np.min(x, 1); y.any(); y.all(); x.var(0); x.std(ddof=1); x.cumsum(1)
np.sort(x); np.sort(x, 0); np.sort(x, None); np.median(x); np.median(x, 0); np.median(x, axis=-1)
np.cumprod(x); x.argmax(1); np.argmin(x); np.linalg.norm(x); np.linalg.norm(x, 1, axis=1)
x @ w; x[0] @ w; x @ w[:, 0]; x[0] @ x[1]; x[None] @ w; np.dot(x, w); np.outer(x[0], w)
np.einsum('ij,jk->ki', x, w); np.einsum('ij,jk', x, w); x.T; x[None].transpose(1, 0, 2)
x.reshape(-1); x.reshape(x.shape[0], 1, -1); w.reshape((2, 3)); x.flatten(); x[None].squeeze(0)
np.expand_dims(x, 1); x.swapaxes(0, 1); np.flip(x, 0); np.tile(y, (2, 2)); np.pad(w, 1)
np.concatenate([x, x], 1); np.stack([y, y + 1], -1); np.broadcast_to(w[0], (5, 2))
np.zeros_like(x); np.ones_like(y, np.float32); np.full_like(x, 3); x.sum() / x.shape[0]; x.size + y
x[1]; x[-1, 1:]; x[::-2, None]; x[..., 0]; x[y[1]]; x[y]; x[:, y - 1]; x[[3, 0]]; x[y, y + 1]
x[np.arange(4), y]; x[x > 0.5]; x[y == 1]; np.take(w, y, axis=1); x[: y[1] + 1]; sum(w)
"""


@pytest.mark.parametrize("code", CASES.strip().replace("\n", "; ").split("; "))
def test_agrees_with_numpy(code):
    fn = eval(f"lambda x, w, y: {code}")
    computation = hansa.local_computation(fn, *TYPES)
    result, expected = computation(X, W, LABELS), fn(X, W, LABELS)
    assert result.shape == expected.shape
    assert result.dtype.kind == expected.dtype.kind
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x + np.ones(3)", "float32[?,3]"),
        ("y * 0.5", "float32[?]"),
        ("x * y[0]", "float32[?,3]"),
        ("x + x.astype(np.float64)", "float64[?,3]"),
        ("x[:, :, None].reshape(3, -1)", "float32[3,?]"),
        ("x.reshape(x.shape[0], -1, 1)", "float32[?,3,1]"),
        ("np.zeros_like(x)", "float32[?,3]"),
        ("arrays.random_normal(x.shape)", "float32[?,3]"),
        ("arrays.asarray([w[0, 0], 1])", "float32[2]"),
    ],
)
def test_types(code, expected):
    computation = hansa.local_computation(eval(f"lambda x, w, y: {code}"), *TYPES)
    assert str(computation.type_signature.result) == expected


def test_a_python_number_keeps_its_precision_beside_float64():
    assert hansa.local_computation(lambda x: x + 0.1, np.float64)(0.0) == 0.1


def test_functions_of_networks():
    @hansa.local_computation(*TYPES)
    def run(x, w, y):
        logits = x @ w
        by_hand = -(arrays.one_hot(y, 2) * arrays.log_softmax(logits)).sum(1)
        loss = arrays.softmax_cross_entropy(logits, y)
        return loss, by_hand, arrays.softmax(logits), arrays.relu(w), arrays.sigmoid(w)

    loss, by_hand, probabilities, relu, sigmoid = run(X, W, LABELS)
    expected = np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True)
    np.testing.assert_allclose(probabilities, expected, rtol=1e-5)
    np.testing.assert_allclose([loss, by_hand], [-np.log(expected[range(4), LABELS])] * 2, 1e-5)
    np.testing.assert_array_equal(relu, np.maximum(W, 0))
    np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-W)), rtol=1e-5)


def test_windows():
    @hansa.local_computation
    def run(image):
        summed = arrays.conv2d(image, np.ones((2, 2, 1, 1)), strides=2)
        return summed, arrays.max_pool(image, 2), arrays.average_pool(image, (2, 2))

    results = run(np.arange(8, dtype=np.float32).reshape(1, 2, 4, 1))
    assert [x.ravel().tolist() for x in results] == [[10, 18], [5, 7], [2.5, 4.5]]


def test_each_client_draws_its_own_numbers():
    draw = hansa.local_computation(lambda x: x + arrays.random_uniform())
    spread = hansa.federated_computation(
        lambda x: hansa.federated_map(draw, x), hansa.type_at_clients(np.float32)
    )
    assert len({*spread([0.0, 0.0]), *spread([0.0, 0.0])}) == 4


def squared_error(model, x):
    return np.mean((x @ model["w"] + model["b"]) ** 2)


def test_a_gradient_has_the_containers_of_its_argument():
    model = {"w": W, "b": np.float32(0.5)}
    value, gradient = hansa.value_and_grad(squared_error)(model, X)
    errors = X @ W + 0.5
    assert value == pytest.approx(squared_error(model, X))
    np.testing.assert_allclose(gradient["w"], X.T @ errors / 4, rtol=1e-5)
    assert gradient["b"] == pytest.approx(2 * errors.mean())


def test_gradients_of_several_arguments_with_a_second_result():
    gradient = hansa.grad(lambda a, b: (a * a * b, b + 1), argnums=(0, 1), has_aux=True)
    assert gradient(3.0, 2.0) == ((12.0, 9.0), 3.0)


def test_a_gradient_nests_and_leaves_captured_arrays_constant():
    assert hansa.grad(hansa.grad(lambda x: x * x * x))(2.0) == 12.0
    assert hansa.local_computation(lambda x: hansa.grad(lambda y: y * x)(x))(3.0) == 3.0
    assert hansa.grad(lambda x: x * arrays.stop_gradient(x))(3.0) == 3.0


def test_a_gradient_passes_through_another_computation():
    assert hansa.grad(hansa.local_computation(lambda x: x * x, np.float32))(3.0) == 6.0


def test_reduce_reads_fields_in_declared_order_and_captures_arrays():
    batch = collections.OrderedDict(y=np.float32, x=(np.float32, [None]))

    @hansa.local_computation(np.float32, hansa.SequenceType(batch))
    def total(scale, batches):
        def step(state, batch):
            inner = arrays.reduce(lambda sum_, other: sum_ + other["y"] * scale, batches, 0.0)
            return {"steps": state["steps"] + 1, "sum": state["sum"] + batch["x"].sum() + inner}

        return arrays.reduce(step, batches, {"sum": 0.0, "steps": 0})

    data = [{"x": [1.0, 2.0], "y": 1.0}, {"x": [4.0], "y": 2.0}]
    assert total(10.0, data) == {"sum": 67.0, "steps": 2}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("w @ w", r"\[3,2\]"),
        ("1 if x[0, 0] > 0 else 2", "no contents"),
        ("np.array([x, x])", "no contents"),
        ("len(x)", "no known length"),
        ("np.percentile(x, 5)", "percentile does not take"),
        ("x.sum(2)", "no axis 2"),
        ("x[x]", "must be an integer"),
        ("y + 2**40", "int32 cannot hold"),
        ("hansa.grad(lambda v: v * 2)(x)", "of a scalar"),
        ("hansa.grad(lambda v: v.sum() * 1.0)(y)", "floating-point"),
        ("hansa.federated_computation(lambda: 1)()", "cannot call a federated"),
    ],
)
def test_faults_are_named(code, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hansa.local_computation(eval(f"lambda x, w, y: {code}"), *TYPES)


def test_a_step_must_keep_the_states_type():
    with pytest.raises(TypeError, match="expected int32, got float32"):
        hansa.local_computation(
            lambda values: arrays.reduce(lambda total, x: total + x, values, 0),
            hansa.SequenceType(np.float32),
        )


def test_gradients_pass_through_reduce_and_through_the_gradients_in_it():
    batches = [np.array(rows, np.float64) for rows in ([1, 2], [0.5], [-1, 3, 2])]

    @hansa.local_computation(np.float64, np.float64, hansa.SequenceType((np.float64, [None])))
    def derivatives(first, rate, data):
        def trained(w, lr):
            def step(w, x):
                return w - lr * hansa.grad(lambda v: np.mean((v * x) ** 2) / 2)(w)

            return hansa.arrays.reduce(step, data, w)

        by_rate = hansa.grad(trained, 1)
        return hansa.grad(trained)(first, rate), hansa.grad(by_rate)(first, rate)

    # Each step multiplies by 1 - lr * mean(x * x).
    squares = np.array([np.mean(x * x) for x in batches])
    factors = 1 - 0.1 * squares
    expected = factors.prod(), -(squares / factors).sum() * factors.prod()
    np.testing.assert_allclose(list(derivatives(2.0, 0.1, batches)), expected, rtol=1e-12)


def test_a_nan_that_pooling_did_not_pick_stays_out_of_its_second_derivative():
    image, direction, weights = np.float32([[1, 2, 3], [np.nan, 5, 7], [1, 1, 1]]).reshape(
        3, 1, 1, 3, 1
    )

    def along(weights, image, direction):
        first = arrays.grad(lambda x: (arrays.max_pool(x, (1, 2), 1, "same") * weights).sum())
        return (first(image) * direction).sum()

    assert arrays.grad(along)(weights, image, direction).ravel().tolist() == [5, 7, 7]
