"""The operators, and the containers and printed types of computations."""

import collections
import typing

import numpy as np
import tensorflow as tf

Ordered = collections.OrderedDict


class Point(typing.NamedTuple):
    y: object
    x: object


def results(tff):
    local, federated = tff.tensorflow.computation, tff.federated_computation
    found = {}

    def clients(member):
        return tff.FederatedType(member, tff.CLIENTS)

    def record(name, computation, *arguments):
        found[name] = str(computation.type_signature), computation(*arguments)

    floats, ints, some = clients(np.float32), clients(np.int32), [1.0, 2.5, -4.0]
    for name in ("sum", "mean", "min", "max"):
        operator = getattr(tff, f"federated_{name}")
        record(name, federated((lambda f: lambda xs: f(xs))(operator), floats), some)
    weighted = federated(lambda xs, weights: tff.federated_mean(xs, weights), floats, floats)
    record("weighted_mean", weighted, some, [1.0, 2.0, 3.0])

    @federated(floats)
    def above_mean(xs):
        mean = tff.federated_broadcast(tff.federated_mean(xs))
        return Ordered(mean=mean, above=tff.federated_map(local(lambda x, m: x > m), (xs, mean)))

    record("above_mean", above_mean, some)

    @federated(clients(Point(y=np.int32, x=tff.TensorType(np.float32, [2]))))
    def zipped(points):
        pairs = tff.federated_zip({"b": points.x, "a": [points[0]]})
        return Point(y=tff.federated_sum(pairs), x=pairs)

    record("zip", zipped, [Point(1, [1.0, 2.0]), Point(2, [3.0, 4.0])])

    @federated(ints)
    def folded(xs):
        return tff.federated_aggregate(
            xs,
            zero=Ordered(total=0, count=0),
            accumulate=local(lambda s, x: Ordered(total=s["total"] + x, count=s["count"] + 1)),
            merge=local(lambda a, b: tf.nest.map_structure(tf.add, a, b)),
            report=local(lambda s: s["total"] / s["count"]),
        )

    record("aggregate", folded, [1, 2, 4])

    @federated(clients(tff.TensorType(np.int32, [2])))
    def selected(keys):
        table = tff.federated_eval(local(lambda: tf.constant(["a", "b", "c"])), tff.SERVER)
        largest = tff.federated_value(2, tff.SERVER)
        rows = tff.federated_select(keys, largest, table, local(lambda t, key: tf.gather(t, key)))
        return tff.federated_map(local(lambda data: data.reduce("", lambda a, b: a + b)), rows)

    record("select", selected, [[2, 0], [1, 1]])

    add = local(lambda a, b: a + b, np.int32, np.int32)
    total = federated(lambda xs: tff.sequence_reduce(xs, 0, add), tff.SequenceType(np.int32))
    record("sequence_reduce", total, [1, 2, 3])
    record("nested", federated(lambda x: [add(x, x), add(a=x, b=1), ()], np.int32), 3)
    record("constant", federated(lambda: tff.federated_value(("hello", 1.5, True), tff.SERVER)))

    @federated(tff.FederatedType(np.int32, tff.SERVER), ints)
    def step(state, xs):
        return tff.federated_map(add, (state, tff.federated_sum(xs)))

    process = tff.templates.IterativeProcess(
        federated(lambda: tff.federated_value(0, tff.SERVER)), step
    )
    record("process", process.next, process.next(process.initialize(), [1, 2]), [3])

    tff.backends.test.set_sync_test_cpp_execution_context()
    record("secure_sum", federated(lambda xs: tff.federated_secure_sum(xs, 7), ints), [7, 2])
    record("bitwidth", federated(lambda xs: tff.federated_secure_sum_bitwidth(xs, 3), ints), [7, 0])
    return found
