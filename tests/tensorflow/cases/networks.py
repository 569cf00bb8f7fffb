"""Batched products, average pooling, depthwise convolution, normalisation and optimizers."""

import numpy as np

import tensorflow as tf
from tests.tensorflow.case import function, op
from tests.tensorflow.draw import FLOATS

raw = tf.raw_ops
FLOAT32 = [tf.float32]


def small(d, shape):
    return d.tensor(shape, low=-1, high=1)


@op(
    "BatchMatMul BatchMatMulV2 BatchMatMulV3",
    tolerance=8,
    dtypes=[tf.float32, tf.float64, tf.float16, tf.int32, tf.int64, tf.complex64],
)
def _(d):
    stacks = [d.shape(0, 2)] * 2 if d.op == "BatchMatMul" else d.broadcast_shapes()
    rows, inner, columns = (d.rarely(0, d.choice(1, d.int(2, 12))) for _ in range(3))
    attrs = {"adj_x": d.flag(), "adj_y": d.flag()}
    x = [rows, inner][:: -1 if attrs["adj_x"] else 1]
    y = [d.rarely(3, inner), columns][:: -1 if attrs["adj_y"] else 1]
    if d.op == "BatchMatMulV3":
        attrs["Tout"] = d.dtype
    return attrs | {"x": small(d, stacks[0] + x), "y": small(d, stacks[1] + y)}


@op("Einsum", tolerance=32, trials=120, dtypes=[tf.float32, tf.float64, tf.int32, tf.complex64])
def _(d):
    sizes = {label: d.int(1, 4) for label in "abcd"} | {"e": d.rarely(0, 5)}
    rest = d.choice(None, d.shape(0, 2, empty=False))
    terms, inputs = [], []
    for _ in range(d.choice(1, 2, 2)):
        term = d.random.choices("abcde", k=d.int(0, 3))
        shape = [sizes[label] for label in term]
        if rest is not None:
            at = d.int(0, len(term))
            term.insert(at, "...")
            shape[at:at] = [d.choice(size, 1) for size in rest[d.int(0, len(rest)) :]]
        terms.append(term)
        inputs.append(small(d, d.rarely([2, 6], shape)))
    labels = sorted({label for term in terms for label in term})
    result = [label for label in labels if label == "..." or d.flag()]
    d.random.shuffle(result)
    return {"inputs": inputs, "equation": ",".join(map("".join, terms)) + "->" + "".join(result)}


def images_shape(d):
    return [d.rarely(0, d.int(1, 3)), d.int(5, 9), d.int(5, 9), d.choice(1, 3, 17)]


@op("AvgPool AvgPoolGrad", tolerance=4)
def _(d):
    shape = images_shape(d)
    attrs = {"padding": d.choice("SAME", "VALID")}
    attrs |= {name: [1, d.int(1, 3), d.int(1, 3), 1] for name in ("ksize", "strides")}
    if d.op == "AvgPool":
        return attrs | {"value": d.tensor(shape)}
    pooled = raw.AvgPool(value=tf.zeros(shape), **attrs)
    return attrs | {"orig_input_shape": shape, "grad": d.tensor(pooled.shape)}


@op(
    "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter",
    dtypes=[tf.float32, tf.float64],
    tolerance=32,
)
def _(d):
    shape, stride = images_shape(d), d.int(1, 2)
    if d.op.endswith("Filter"):
        # For an empty batch, TensorFlow leaves this result unset.
        shape[0] = max(shape[0], 1)
    filters = [d.int(1, 3), d.int(1, 3), shape[3], d.choice(1, 1, 3)]
    attrs = {"strides": [1, stride, stride, 1], "padding": d.choice("SAME", "VALID", "EXPLICIT")}
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *(d.int(0, 2) for _ in range(4)), 0, 0]
    arrays = {"input": small(d, shape), "filter": small(d, filters)}
    if d.op == "DepthwiseConv2dNative":
        return attrs | arrays
    attrs["out_backprop"] = small(d, raw.DepthwiseConv2dNative(**arrays, **attrs).shape)
    wanted = "input" if d.op.endswith("Input") else "filter"
    sizes = list(arrays.pop(wanted).shape)
    return attrs | arrays | {f"{wanted}_sizes": sizes}


def normalization(d):
    first = d.flag()
    shape = [d.int(2, 3), d.int(2, 5), d.int(2, 5), d.choice(1, 3, 17)]
    channels = [shape[1 if first else -1]]
    arguments = {
        "x": d.tensor(shape),
        "scale": d.tensor(d.rarely([7], channels)),
        "data_format": "NCHW" if first else "NHWC",
        "epsilon": d.choice(None, 0.01),
        "is_training": d.flag(),
    }
    return arguments, d.tensor(channels), d.tensor(channels, low=0.5)


# In inference, TensorFlow leaves the reserve spaces unset.
@op(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    dtypes=FLOAT32,
    tolerance=16,
    view=lambda results: results[:3],
)
def _(d):
    arguments, mean, variance = normalization(d)
    arguments |= {"offset": d.tensor(mean.shape), "exponential_avg_factor": d.choice(None, 0.25)}
    return arguments | {"mean": mean, "variance": variance}


@op("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", dtypes=FLOAT32, tolerance=64)
def _(d):
    arguments, mean, variance = normalization(d)
    # TensorFlow's CPU lacks the gradient of inference in NCHW.
    arguments["is_training"] |= arguments["data_format"] == "NCHW"
    if d.op.endswith("V3"):
        arguments["reserve_space_3"] = d.tensor([])
    grad = small(d, arguments["x"].shape)
    return arguments | {"y_backprop": grad, "reserve_space_1": mean, "reserve_space_2": variance}


@function("a 16-bit batch norm", dtypes=[tf.float16, tf.bfloat16], tolerance=8)
def _(d):
    x, grad = (d.feed(d.tensor([2, 3, 3, 4])) for _ in range(2))
    scale, offset, mean, variance = (d.tensor([4], tf.float32, low=0.5) for _ in range(4))
    y, _, _, *spaces = raw.FusedBatchNormV3(
        x=x, scale=scale, offset=offset, mean=mean, variance=variance
    )
    reserves = {f"reserve_space_{number}": each for number, each in enumerate(spaces, 1)}
    return y, raw.FusedBatchNormGradV3(y_backprop=grad, x=x, scale=scale, **reserves)[0]


@function("batch norm of volumes, or of none", tolerance=64, xla_only=True)
def _(d):
    layout, shape = d.choice("NDHWC", "NCDHW"), [d.choice(0, 2, 3), 3, 2, 2, 3]
    given = {"x": d.feed(d.tensor(shape)), "scale": d.feed(d.tensor([3])), "data_format": layout}
    results = raw.FusedBatchNormV3(**given, offset=d.tensor([3]), mean=[], variance=[])
    reserves = {f"reserve_space_{number}": each for number, each in enumerate(results[3:], 1)}
    grads = raw.FusedBatchNormGradV3(y_backprop=d.feed(small(d, shape)), **given, **reserves)
    return tuple(results), tuple(grads)


op("L2Loss", lambda d: {"t": small(d, d.shape(0, 2))}, tolerance=8)


@op("SoftmaxCrossEntropyWithLogits", tolerance=8)
def _(d):
    shape = d.shape(2, 2, empty=False)
    # TensorFlow's gradient rule does not undo broadcasting.
    labels = d.tensor(d.rarely([1, shape[1]], shape), low=0.1, high=1)
    return {
        "features": d.tensor(d.rarely([2, 2, 2], shape)),
        "labels": labels / labels.sum(1)[:, None],
    }


ADAM = "beta1_power beta2_power lr beta1 beta2 epsilon"
OPTIMIZERS = {
    "Adam": ("var m v", ADAM, "use_nesterov"),
    "AdamWithAmsgrad": ("var m v vhat", ADAM, ""),
    "AdaMax": ("var m v", "beta1_power lr beta1 beta2 epsilon", ""),
    "Momentum": ("var accum", "lr momentum", "use_nesterov"),
    "KerasMomentum": ("var accum", "lr momentum", "use_nesterov"),
    "Adagrad": ("var accum", "lr", "update_slots"),
    "AdagradV2": ("var accum", "lr epsilon", "update_slots"),
    "Adadelta": ("var accum accum_update", "lr rho epsilon", ""),
    "RMSProp": ("var ms mom", "lr rho momentum epsilon", ""),
    "CenteredRMSProp": ("var mg ms mom", "lr rho momentum epsilon", ""),
}


def optimizer_case(kind, variables, scalars, flags):
    @function(f"apply_{kind}", dtypes=FLOATS[:3], trials=12, tolerance=4)
    def _(d):
        shape, handles = d.shape(), {}
        for name in variables.split():
            handles[name] = raw.VarHandleOp(dtype=d.dtype, shape=shape, shared_name=name)
            # A mean square must exceed the square of the mean.
            value = small(d, shape) if name == "mg" else d.tensor(shape, low=1)
            raw.AssignVariableOp(resource=handles[name], value=d.feed(value))
        options = {name: d.feed(d.tensor([], low=0.1, high=0.9)) for name in scalars.split()}
        options |= {name: d.flag() for name in flags.split()}
        getattr(raw, f"ResourceApply{kind}")(grad=d.feed(d.tensor(shape)), **handles, **options)
        return [raw.ReadVariableOp(resource=handle, dtype=d.dtype) for handle in handles.values()]


for optimizer, arguments in OPTIMIZERS.items():
    optimizer_case(optimizer, *arguments)


@function("one variable as two slots", fails=True, xla_only=True)
def _(d):
    handle = raw.VarHandleOp(dtype=d.dtype, shape=[3], shared_name="both")
    raw.AssignVariableOp(resource=handle, value=d.feed(d.tensor([3])))
    grad = d.feed(d.tensor([3]))
    raw.ResourceApplyMomentum(var=handle, accum=handle, lr=0.1, grad=grad, momentum=0.9)
    return raw.ReadVariableOp(resource=handle, dtype=d.dtype)


def lstm_inputs(d):
    steps, batch, features = d.int(1, 6), d.int(1, 14), d.int(1, 5)
    units = d.choice(1, 3, 16, 21, 70)
    state, peephole = [batch, units], np.zeros(units, np.float32)
    return {
        "seq_len_max": np.int64(steps),
        "x": small(d, [steps, batch, features]),
        "cs_prev": small(d, state),
        "h_prev": small(d, state),
        "w": small(d, [features + units, 4 * units]) * np.float32(units**-0.5),
        "wci": peephole,
        "wcf": peephole,
        "wco": peephole,
        "b": small(d, [4 * units]),
    }


# As an op's case, it would need gradients for the gates, which neither side has.
@function("BlockLSTMV2", tolerance=16, trials=20)
def _(d):
    return tuple(raw.BlockLSTMV2(**{name: d.feed(x) for name, x in lstm_inputs(d).items()}))


@op("BlockLSTMGradV2", dtypes=FLOAT32, tolerance=64)
def _(d):
    inputs = lstm_inputs(d)
    with tf.init_scope():
        trace = raw.BlockLSTMV2(**inputs)._asdict()
    grads = {name: small(d, trace["h"].shape) for name in ("cs_grad", "h_grad")}
    parts = {name: part.numpy() for name, part in trace.items()}
    return inputs | parts | grads | {"use_peephole": False}
