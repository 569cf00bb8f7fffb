"""Compares the native engine with TensorFlow, over seeded random shapes, dtypes and attributes.

    make compare-ops                               everything
    make compare-ops COMPARE_FLAGS="arithmetic"    one family, op or case; --help says more
    python -m tests.tensorflow Add Sub             the same, with TensorFlow and the driver at hand

Each file in cases/ is a family, and is found by itself. A case is a function of a `Draw` (draw.py):

    op("Add Sub", lambda d: {"x": d.tensor(), "y": d.tensor([])})

    @op("Pack")
    def _(d):
        shape = d.shape()
        return {"values": [d.tensor(shape), d.tensor(shape)], "axis": d.axis(len(shape) + 1)}

    function("ranges", lambda d: tf.data.Dataset.range(d.feed(np.int64(5))).reduce(...))

`op` gives the arguments of `tf.raw_ops`. `d.dtype` goes through every dtype that TensorFlow has a
kernel for, unless `dtypes=` lists some. `function` traces a `tf.function`, and `graph` builds in a
v1 graph, whose variables and tables are initialized; both cover each op in the graph. `Case` in
case.py has the options. Use `d.rarely(bad, good)` for errors: what TensorFlow refuses, Hansa must.

Each trial runs with the passes off, with them on and shapes unknown, and with constant inputs. An
`op` case also checks that misshapen inputs do not crash Hansa, and that its gradient, built in
Hansa, is the same natively, exported to TensorFlow, and from TensorFlow's own rule.

With `--xla`, as in `make test-xla`, the same cases compare the XLA engine with the native one:
for one client, for three that are stacked, and for three of which two are padded. What the native
engine refuses, the device must leave to the host. Each trial compiles a program, so a run takes the
first dtype and two others, by the seed; `--trials 14` reaches them all.
"""

import os

os.environ.update(
    NO_GCE_CHECK="true",
    HANSA_XLA_CACHE="",
    CUDA_VISIBLE_DEVICES="",
    OMP_NUM_THREADS="1",
    TF_CPP_MIN_LOG_LEVEL="3",
    TF_ENABLE_ONEDNN_OPTS="0",
    TF_NUM_INTEROP_THREADS="1",
    TF_NUM_INTRAOP_THREADS="1",
)
