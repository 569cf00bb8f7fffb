"""Turns TensorFlow code that uses variables into a pure function of their values."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unittest import mock

import tensorflow as tf

from hansa.learning._keras_norms import whole_norms
from hansa.learning._keras_recurrent import whole_sequences
from hansa.learning._variable_writes import written_inputs

# The shared name by which TensorFlow asks for a new variable on each run.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
# The state of Keras 3's `SeedGenerator`, and that of `tf.random.Generator`.
_SEED_NAMES = ("seed_generator_state", "StateVar")


def is_seed(variable: Any) -> bool:
    """Whether a variable holds a random generator's state."""
    return any(name in variable.name for name in _SEED_NAMES)


def fresh_seed(variable: Any) -> Any:
    """A new state for a generator, from the runtime's stream whatever TensorFlow's global seed."""
    words = tf.raw_ops.RandomUniformInt(
        shape=list(variable.shape), minval=0, maxval=1 << 30, seed=0, seed2=0
    )
    return tf.cast(words, variable.dtype)


def unseeded_ops() -> contextlib.AbstractContextManager[Any]:
    """While it lasts, new random ops ignore their seeds, which would restart on each client."""
    seeds = sys.modules["tensorflow.python.framework.random_seed"]
    return mock.patch.object(seeds, "get_seed", lambda _: (None, None))


def _nodes(graph_def: Any) -> Iterable[Any]:
    return itertools.chain(graph_def.node, *(fn.node_def for fn in graph_def.library.function))


def _portable_graph_def(graph: Any) -> Any:
    graph_def = graph.as_graph_def()
    for node in _nodes(graph_def):
        node.device = ""
        # An op with a seed of its own would restart on each step, and so repeat its draws.
        if "seed" in node.attr and "seed2" in node.attr:
            node.attr["seed"].i = node.attr["seed2"].i = 0
    return graph_def


def _new_variable(like: Any, value: Any) -> Any:
    handle = tf.raw_ops.VarHandleOp(dtype=like.dtype, shape=like.shape, shared_name=_ANONYMOUS)
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=value)]):
        return tf.identity(handle)


def _table_contents(handle: Any, graph_def: Any) -> tuple[Any, Any]:
    """The keys and the values. A handle does not tell their dtypes, but the lookups do."""
    lookups = (node for node in _nodes(graph_def) if node.op == "LookupTableFindV2")
    for keys, values in {(node.attr["Tin"].type, node.attr["Tout"].type) for node in lookups}:
        with contextlib.suppress(tf.errors.OpError):
            contents = tf.raw_ops.LookupTableExportV2(
                table_handle=handle, Tkeys=tf.as_dtype(keys), Tvalues=tf.as_dtype(values)
            )
            return contents.keys, contents.values
    raise ValueError("the model holds a resource that is neither a variable nor a lookup table")


def _new_table(keys: Any, values: Any) -> Any:
    handle = tf.raw_ops.HashTableV2(
        key_dtype=keys.dtype, value_dtype=values.dtype, use_node_name_sharing=True
    )
    fill = tf.raw_ops.LookupTableImportV2(
        table_handle=handle, keys=_as_constant(keys), values=_as_constant(values)
    )
    with tf.control_dependencies([fill]):
        return tf.identity(handle)


def _as_constant(eager: Any) -> Any:
    return tf.constant(eager.numpy(), eager.dtype)


class Recording:
    """A function, traced once on eager variables, that can be replayed in any graph.

    A replay has variables and tables of its own, and draws new random numbers on each run.
    """

    def __init__(self, fn: Callable[..., Any], *specs: Any) -> None:
        with whole_sequences(), whole_norms():
            self._concrete = tf.function(fn).get_concrete_function(*specs)
        self._graph_def = _portable_graph_def(self._concrete.graph)
        # TensorFlow lists them by their addresses, which differ from process to process.
        captures = self._concrete.graph.external_captures
        order = {id(outer): at for at, outer in enumerate(captures)}
        self.variables: list[Any] = sorted(
            self._concrete.variables, key=lambda v: order.get(id(v.handle), len(order))
        )
        self._first_values = [variable.read_value() for variable in self.variables]
        handles = {id(variable.handle) for variable in self.variables}
        self._tables = {
            id(outer): _table_contents(outer, self._graph_def)
            for outer in self._concrete.graph.external_captures
            if outer.dtype == tf.resource and id(outer) not in handles
        }

    @property
    def result_specs(self) -> Any:
        """The `tf.TensorSpec`s of its result."""
        outputs = self._concrete.graph.structured_outputs
        return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), outputs)

    def other_variables(self, known: Iterable[Any]) -> list[Any]:
        """The variables that it uses, except for `known` and for seeds."""
        excluded = {id(variable.handle) for variable in known}
        return [v for v in self.variables if id(v.handle) not in excluded and not is_seed(v)]

    def written_variables(self) -> list[Any]:
        """The variables that it changes, except for seeds."""
        names = written_inputs(self._graph_def)
        captures = self._concrete.graph.captures
        handles = {id(outer) for outer, inner in captures if inner.op.name in names}
        return [v for v in self.variables if id(v.handle) in handles and not is_seed(v)]

    def replay(
        self, variables: Sequence[Any], values: Sequence[Any], *args: Any
    ) -> tuple[Any, list[Any]]:
        """Gives the function's result, and the values that `variables` end with.

        They start with `values`. Any other variable starts as it was when it was recorded.
        """
        graph = self._concrete.graph
        given = {id(v.handle): value for v, value in zip(variables, values, strict=True)}
        handles = {key: _new_table(*contents) for key, contents in self._tables.items()}
        for variable, first in zip(self.variables, self._first_values, strict=True):
            key = id(variable.handle)
            if is_seed(variable):
                handles[key] = _new_variable(variable, fresh_seed(variable))
            else:
                value = given[key] if key in given else _as_constant(first)
                handles[key] = _new_variable(variable, value)

        inputs = tf.nest.flatten(args, expand_composites=True)
        inputs += [
            handles[id(outer)] if id(outer) in handles else _as_constant(outer)
            for outer in graph.external_captures
        ]
        wanted = [x.name for x in (*graph.outputs, *graph.control_outputs)]
        input_map = {inner.name: x for inner, x in zip(graph.inputs, inputs, strict=True)}
        imported = tf.graph_util.import_graph_def(self._graph_def, input_map, wanted, "model") or []
        outputs = imported[: len(graph.outputs)]
        for output, original in zip(outputs, graph.outputs, strict=True):
            output.set_shape(original.shape)

        def final_value(variable: Any) -> Any:
            if id(variable.handle) not in handles or is_seed(variable):
                return given[id(variable.handle)]
            with tf.control_dependencies([done]):
                handle = handles[id(variable.handle)]
                return tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.dtype)

        done = tf.group(imported)
        result = tf.nest.pack_sequence_as(graph.structured_outputs, outputs)
        return result, [final_value(variable) for variable in variables]
