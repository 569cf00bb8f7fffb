"""Makes a group of clients of one trial: with other values in their feeds, or with shorter ones."""

import itertools
from dataclasses import replace

import numpy as np

import tensorflow as tf

# The inputs of ops that spell a shape whose first axis may be the batch.
SHAPES = {f"{name}_0" for name in ("shape", "dims", "input_sizes", "orig_input_shape")}
MOST_CHOICES = 16


def _choices(always, perhaps):
    """Sets of names, the largest first."""
    subsets = (
        {*always, *some}
        for size in range(len(perhaps), -1, -1)
        for some in itertools.combinations(perhaps, size)
    )
    subsets = list(itertools.islice(subsets, MOST_CHOICES))
    return subsets if set(always) in subsets else [*subsets, set(always)]


def _other_value(value, other, client):
    if other is not None and other.shape == value.shape and other.tobytes() != value.tobytes():
        return other
    # A count, a branch's index or a condition is drawn with the shapes, and so is the same.
    if value.ndim == 0 and value.dtype.kind in "bi" and client == 1:
        return np.asarray(~value if value.dtype == bool else value - 1, value.dtype)
    return value


def stacked_groups(job, others, random):
    """Pairs of a job and each client's feeds. `others` are the same job with other values.

    An axis, a shape or a count must be shared for a graph to have one form, and only the device can
    tell which feeds those are. So later groups share more of the feeds that may be such.
    """
    values = [
        {name: _other_value(x, other.feeds.get(name), client) for name, x in job.feeds.items()}
        for client, other in enumerate(others, 1)
    ]
    differing = [name for name, x in job.feeds.items() if any(v[name] is not x for v in values)]
    data = [
        name
        for name in differing
        if job.feeds[name].dtype.kind not in "biu" and job.feeds[name].ndim > 0
    ]
    perhaps = [name for name in differing if name not in data]
    shareable = data if len(data) > 1 else perhaps if data else []
    shared = random.choice(shareable) if shareable and random.random() < 0.5 else None
    for names in _choices(*([name for name in each if name != shared] for each in (data, perhaps))):
        varied = [job.feeds | {name: v[name] for name in names} for v in values]
        yield job, [*varied, job.feeds]


def padded_groups(job, others, random):
    """Likewise, but some feeds that have one length are shorter for all clients but one."""
    lengths = {name: len(x) for name, x in job.feeds.items() if x.ndim > 0 and len(x) > 1}
    # The batch is more likely in a tensor of floats than in a list of integers.
    order = sorted(lengths, key=lambda name: job.feeds[name].dtype.kind == "i")
    for length in dict.fromkeys(lengths[name] for name in order):
        counts = [length - 1, random.randint(1, length - 1)]
        for names in _choices([], [name for name in order if lengths[name] == length])[:-1]:
            shorter = [
                job.feeds
                | {
                    name: _other_value(job.feeds[name], other.feeds.get(name), 0)[:count]
                    for name in names
                }
                for other, count in zip(others, counts, strict=True)
            ]
            yield _with_poison(job, [shorter[0], job.feeds, shorter[1]], names)


def _with_poison(job, group, names):
    """The engine pads a feed with zeros, which would hide a sum that lacks its mask.

    So each of `names` comes with a feed of `True`, whose padding selects a value that shows.
    """

    def edit(job, node):
        name = node.name
        if f"{name}:0" not in names:
            return
        dtype = job.feeds[f"{name}:0"].dtype
        poison = tf.make_tensor_proto(np.array(97 if dtype.kind in "biu" else np.nan).astype(dtype))
        for suffix, op, kind in (
            ("counts", "Placeholder", tf.bool.as_datatype_enum),
            ("fed", "Placeholder", poison.dtype),
            ("poison", "Const", poison.dtype),
        ):
            source = job.graph.node.add(name=f"{name}_{suffix}", op=op)
            source.attr["dtype"].type = kind
            node.input.append(source.name)
        source.attr["value"].tensor.CopyFrom(poison)
        node.op = "SelectV2"
        node.attr.clear()
        node.attr["T"].type = poison.dtype

    def renamed(feeds):
        feeds = dict(feeds)
        for name in sorted(names):
            value = feeds[f"{name[:-2]}_fed:0"] = feeds.pop(name)
            feeds[f"{name[:-2]}_counts:0"] = np.ones(value.shape, bool)
        return feeds

    return replace(_edited(job, edit), feeds=renamed(job.feeds)), list(map(renamed, group))


def _edited(job, edit):
    job = replace(job, graph=tf.compat.v1.GraphDef.FromString(job.graph.SerializeToString()))
    job.feeds = dict(job.feeds)
    for node in list(job.graph.node):
        edit(job, node)
    return job


def without_seeds(job):
    """Its random ops then draw from each client's own key."""

    def edit(_, node):
        node.attr.pop("seed", None)
        node.attr.pop("seed2", None)

    return _edited(job, edit)


def with_measured_shapes(job):
    """A feed that spells a shape becomes the shape of another feed, and follows its padding."""

    def edit(job, node):
        sizes = job.feeds.get(f"{node.name}:0")
        if node.name not in SHAPES or sizes.ndim != 1 or sizes.dtype not in (np.int32, np.int64):
            return
        if sizes.size == 0 or sizes.min() < 0:
            return
        like = job.graph.node.add(name=f"{node.name}_like", op="Placeholder")
        like.attr["dtype"].type = node.attr["T"].type = tf.float32.as_datatype_enum
        node.attr["out_type"].type = node.attr.pop("dtype").type
        node.op = "Shape"
        node.input.append(like.name)
        job.feeds[f"{like.name}:0"] = np.zeros(job.feeds.pop(f"{node.name}:0"), np.float32)

    return _edited(job, edit)
