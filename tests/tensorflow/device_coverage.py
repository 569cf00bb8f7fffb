"""What a full run on the XLA engine must have compared."""

from pathlib import Path

from tests.tensorflow.device import ALONE, PADDED, STACKED

CORE = Path(__file__).parents[2] / "src/hansa/ops/core"

ON_THE_HOST = {
    "HansaAddNoise": "privacy noise comes from the host's secret stream",
    "HansaCurveAreas": "it decodes a table of counts entry by entry, once for a whole cohort",
    "Timestamp": "a device has no clock",
}

# A short batch passes through these in the training steps of the layers, and of imported models.
IN_TRAINING_STEPS = """
    Abs Add AddN AddV2 All Any ArgMax AvgPool AvgPoolGrad BatchMatMulV2 BiasAdd BiasAddGrad
    BlockLSTMGradV2 BlockLSTMV2 BroadcastTo Cast ClipByValue ConcatV2 Conv2D Conv2DBackpropFilter
    Conv2DBackpropInput Cumsum DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter
    DepthwiseConv2dNativeBackpropInput DivNoNan Einsum Equal Erf Exp ExpandDims Fill
    FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV3 GatherV2 Greater GreaterEqual
    IsFinite L2Loss LeakyRelu LeakyReluGrad Less Log LogSoftmax MatMul Max MaxPool MaxPoolGrad
    Maximum Mean Min Minimum Mul Neg NotEqual OneHot OnesLike Pack Pad Pow RandomStandardNormal
    RandomUniform RealDiv Relu Relu6 ReluGrad Reshape ReverseV2 Rsqrt Select SelectV2 Shape Sigmoid
    SigmoidGrad Size Slice Softmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits
    Split Sqrt Square SquaredDifference Squeeze StatelessRandomUniformV2 StridedSlice
    StridedSliceGrad Sub Sum Tanh TanhGrad Tile TopKV2 Transpose Unpack UnsortedSegmentSum ZerosLike
"""


def coverage_faults(comparison):
    families = comparison.driver.families()
    core = {
        op for name, ops in families.items() if (CORE / f"{name}_ops.cc").exists() for op in ops
    }
    if not core:
        yield f"no family of ops is in {CORE}"
    for op in sorted(ON_THE_HOST.keys() & comparison.lowered):
        yield f"{op} must have no lowering: {ON_THE_HOST[op]}"
    # TensorFlow lacks those that run as formulas, so tests/python/xla compares them.
    required = {op for op in core if not op.startswith("Hansa")} - ON_THE_HOST.keys()
    for form, ops in ((ALONE, required), (STACKED, required), (PADDED, IN_TRAINING_STEPS.split())):
        if bare := sorted(set(ops) - comparison.covered[form]):
            yield f"{len(bare)} ops were never compared {form}: {' '.join(bare)}"
