"""Talks to driver.cc, which says what the requests are."""

import struct
import subprocess

import tensorflow as tf
from tensorflow.core.framework import function_pb2, tensor_pb2
from tests.tensorflow.job import Job


class RefusedError(Exception):
    """Hansa threw one of its own errors."""


class DeclinedError(RefusedError):
    """The XLA engine leaves the graph to the host: it has no fixed form, or a check failed."""


class CrashError(Exception):
    """The driver died. The next request starts another."""


class Driver:
    def __init__(self, program, *xla_options):
        """`xla_options` are a PJRT plugin's path and a device, of which either may be empty."""
        self._command = [program, *xla_options]
        self._process = None

    def close(self):
        """Gives the exit status, in which a sanitizer reports leaks."""
        process, self._process = self._process, None
        if process is None:
            return 0
        process.communicate()
        return process.returncode

    def ops(self):
        """For each op: its `OpDef`, its defaults, and whether it has a gradient."""
        functions = map(function_pb2.FunctionDef.FromString, self._ask("ops"))
        return {
            each.signature.name: (each.signature, each.node_def[0].attr, each.attr["gradient"].b)
            for each in functions
        }

    def families(self):
        """The ops of each file `NAME_ops.cc`."""
        return {
            name: ops for name, *ops in (part.decode().split() for part in self._ask("families"))
        }

    def lowered_ops(self):
        return {part.decode() for part in self._ask("lowered_ops")}

    def run(self, job, *, optimize=True, shapes=True, key=0):
        mode = ("optimize " if optimize else "") + ("shapes" if shapes else "")
        return [_read_tensor(part) for part in self._ask("run", str(key), mode, *_write_job(job))]

    def run_together(self, job, group):
        """On the XLA engine, for each client's feeds. Its place in `group` is its random key."""
        values = [feeds[name] for feeds in group for name in job.feeds]
        parts = self._ask("run_together", str(len(group)), "", *_write_job(job, values))
        results = map(_read_tensor, parts)
        return [[next(results) for _ in job.outputs] for _ in group]

    def gradient(self, job, *, open_batch=False):
        """The job that gives the gradient of the first output's sum of squares for each feed."""
        mode = "shapes open_batch" if open_batch else "shapes"
        graph, outputs = self._ask("gradient", "0", mode, *_write_job(job))
        return Job(tf.compat.v1.GraphDef.FromString(graph), job.feeds, outputs.decode().split())

    def fed_avg(self):
        """Each graph of a round of federated averaging, fed with zeros."""
        parts = self._ask("fed_avg")
        while parts:
            graph, inputs, outputs, init_op, *parts = parts
            feeds = {name: _read_tensor(parts.pop(0)) for name in inputs.decode().split()}
            graph = tf.compat.v1.GraphDef.FromString(graph)
            yield Job(graph, feeds, outputs.decode().split(), init_op.decode())

    def _ask(self, *parts):
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe)
        parts = [part.encode() if isinstance(part, str) else part for part in parts]
        request = b"".join(struct.pack("=Q", len(part)) + part for part in parts)
        self._process.stdin.write(struct.pack("=Q", len(parts)) + request)
        self._process.stdin.flush()
        status, *reply = [self._read(self._read_size()) for _ in range(self._read_size())]
        if status != b"ok":
            error = DeclinedError if status == b"declined" else RefusedError
            raise error(reply[0].decode(errors="replace"))
        return reply

    def _read_size(self):
        return struct.unpack("=Q", self._read(8))[0]

    def _read(self, size):
        data = self._process.stdout.read(size)
        if len(data) < size:
            raise CrashError(f"the driver ended with status {self.close()}")
        return data


def _write_job(job, values=None):
    values = job.feeds.values() if values is None else values
    tensors = [tf.make_tensor_proto(value).SerializeToString() for value in values]
    names = [" ".join(job.feeds), " ".join(job.outputs), job.init_op]
    return [job.graph.SerializeToString(), *names, *tensors]


def _read_tensor(data):
    return tf.make_ndarray(tensor_pb2.TensorProto.FromString(data))
