"""The workloads' models, as an experiment's layers. Each takes the map of its hidden widths."""

from collections.abc import Callable

from benchmarks.peers.job import Table

Width = Callable[[int], int]

FLATTEN = {"kind": "flatten"}
POOL = {"kind": "max_pool2d", "pool_size": 2}
RELU = {"kind": "activation", "activation": "relu"}
SCORES = {"kind": "dense", "units": 10}
POOLED_SCORES: list[Table] = [{"kind": "global_average_pool2d"}, SCORES]
# A run has few steps, and Keras's momentum would leave the statistics at their first values.
BATCH_NORM = {"kind": "batch_norm", "momentum": 0.1}
CHARACTERS = 65


def dense(units: int) -> Table:
    return {"kind": "dense", "units": units, "activation": "relu"}


def conv(filters: int, size: int, padding: str = "valid") -> Table:
    window = {"kernel_size": size, "padding": padding}
    return {"kind": "conv2d", "filters": filters, **window, "activation": "relu"}


def bare_conv(filters: int | None, size: int, strides: int = 1) -> Table:
    """It has no bias and no activation. Without `filters` it is depthwise."""
    kind = {"kind": "conv2d", "filters": filters} if filters else {"kind": "depthwise_conv2d"}
    return {**kind, "kernel_size": size, "strides": strides, "padding": "same", "use_bias": False}


def softmax_regression(_: Width) -> list[Table]:
    return [FLATTEN, SCORES]


def mlp(width: Width) -> list[Table]:
    """McMahan et al. 2017."""
    return [FLATTEN, dense(width(200)), dense(width(200)), SCORES]


def cnn(width: Width) -> list[Table]:
    """McMahan et al. 2017."""
    first, second = conv(width(32), 5, "same"), conv(width(64), 5, "same")
    return [first, POOL, second, POOL, FLATTEN, dense(width(512)), SCORES]


def cifar_cnn(width: Width) -> list[Table]:
    """That of pfl-research's CIFAR-10 benchmark."""
    some, half = ({"kind": "dropout", "rate": rate} for rate in (0.25, 0.5))
    features = [conv(width(32), 3), conv(width(64), 3), POOL, some]
    return [*features, FLATTEN, dense(width(128)), half, SCORES]


def lenet(width: Width) -> list[Table]:
    """As in NIID-Bench (Li et al. 2022)."""
    features = [conv(width(6), 5), POOL, conv(width(16), 5), POOL]
    return [*features, FLATTEN, dense(width(120)), dense(width(84)), SCORES]


def resnet18(width: Width, groups: bool = False, large_stem: bool = False) -> list[Table]:
    """He et al. 2016. The small stem, which is the one for CIFAR, keeps the image's size."""
    norm = {"kind": "group_norm", "groups": 2 - width(64) % 2} if groups else BATCH_NORM
    layers = [bare_conv(width(64), *((7, 2) if large_stem else (3, 1))), norm, RELU]
    if large_stem:
        layers.append({"kind": "max_pool2d", "pool_size": 3, "strides": 2, "padding": "same"})
    for usual in (64, 128, 256, 512):
        filters = width(usual)
        for strides in (1 if usual == 64 else 2, 1):
            main = [bare_conv(filters, 3, strides), norm, RELU, bare_conv(filters, 3), norm]
            shortcut = [bare_conv(filters, 1, strides), norm] if strides > 1 else []
            layers += [{"kind": "residual", "layers": main, "shortcut": shortcut}, RELU]
    return layers + POOLED_SCORES


def mobilenet_v2(width: Width) -> list[Table]:
    """Sandler et al. 2018, as it is used on 32x32: with ReLU, and without its first two strides."""
    channels = width(32)
    layers: list[Table] = [bare_conv(channels, 3), BATCH_NORM, RELU]
    stages = [(16, 1, 1), (24, 2, 1), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for usual, blocks, strides in stages:
        for place in range(blocks):
            block = [bare_conv(6 * channels, 1), BATCH_NORM, RELU] if usual > 16 else []
            channels = width(usual)
            block += [bare_conv(None, 3, 1 if place else strides), BATCH_NORM, RELU]
            block += [bare_conv(channels, 1), BATCH_NORM]
            layers += [{"kind": "residual", "layers": block}] if place else block
    return [*layers, bare_conv(width(1280), 1), BATCH_NORM, RELU, *POOLED_SCORES]


def characters(kind: str, width: Width) -> list[Table]:
    """McMahan et al. 2017's model of Shakespeare, with cells of this kind."""
    cells = {"kind": kind, "units": width(256), "return_sequences": True}
    embedding = {"kind": "embedding", "input_dim": CHARACTERS, "output_dim": 8}
    return [embedding, cells, cells, {"kind": "dense", "units": CHARACTERS}]


def unet3d(width: Width) -> list[Table]:
    """Hansa has no such layers, so it converts the module of peers/torch_unet.py."""
    return [{"kind": "unet3d", "widths": [width(8), width(16), width(32)]}]
