"""The arguments of `from_jax`, checked, and the programs that JAX makes of them."""

from __future__ import annotations

import collections
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from hansa import _containers, _core
from hansa._types import TensorType, to_type
from hansa.jax._program import Program, capture, has_own_gradient, is_key
from hansa.learning import _nest
from hansa.learning.models._weights import ModelWeights

_KEY, _TRAINING = ("key", "rng"), ("training", "train")


def _name(path: Any, root: str) -> str:
    """Such as `Dense_0.kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator=".") or root


def _arrays(tree: Any, root: str) -> dict[str, NDArray[Any]]:
    arrays = {}
    for path, leaf in jax.tree_util.tree_leaves_with_path(tree):
        name, place = _name(path, root), root + jax.tree_util.keystr(path)
        if not isinstance(leaf, (jax.Array, np.ndarray, np.generic, int, float)):
            raise TypeError(f"{place} must be an array, got {type(leaf).__name__}")
        if is_key(getattr(leaf, "dtype", np.float32)):
            raise TypeError(f"{place} is a random key; give the loss a parameter `key` instead")
        if name in arrays:
            raise ValueError(f"two arrays of {root} have the name '{name}'; rename one")
        array = np.asarray(leaf)
        arrays[name] = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        if root == "params" and not jax.dtypes.issubdtype(array.dtype, np.floating):
            raise TypeError(f"{place} is {array.dtype}, which has no gradient; put it in the state")
    return arrays


def _batch_type(example: Any) -> Any:
    def type_of(leaf: Any) -> TensorType:
        if not isinstance(leaf, (jax.Array, np.ndarray)) or leaf.ndim == 0:
            raise TypeError(
                f"example_batch must hold arrays whose first axis is the batch, but it has {leaf!r}"
            )
        return TensorType(leaf.dtype, [None, *leaf.shape[1:]])

    if len(_containers.elements_of(example) or []) not in (2, 3):
        raise TypeError(
            "example_batch must have features and labels, and may have weights, as (x, y) does; "
            f"got {type(example).__name__}"
        )
    types = _nest.map_leaves(type_of, example)
    counts = [len(leaf) for leaf in _nest.flatten(example)]
    if len(set(counts)) != 1:
        raise ValueError(f"example_batch's arrays must have one length, but have {counts}")
    return to_type(types)


def _keywords(function: Callable[..., Any], role: str, offered: Mapping[str, Any]) -> list[str]:
    """Those of `offered` that it takes after its first two arguments."""
    signature = inspect.signature(function)
    names = [name for name in list(signature.parameters)[2:] if name in offered]
    try:
        signature.bind(None, None, **dict.fromkeys(names))
    except TypeError:
        second = "batch" if role == "loss" else "x"
        raise TypeError(
            f"{role} must take (params, {second}), and then only any of {', '.join(offered)}; "
            f"but it takes {signature}"
        ) from None
    return names


def _specs(arrays: Mapping[str, NDArray[Any]]) -> list[Any]:
    return [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays.values()]


def _key_spec() -> Any:
    return jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))


def _by_path(taps: Any) -> collections.OrderedDict[str, Any]:
    if not isinstance(taps, Mapping):
        raise TypeError(f"taps must give a dict of arrays by name, got {type(taps).__name__}")
    leaves = jax.tree_util.tree_leaves_with_path(collections.OrderedDict(taps))
    return collections.OrderedDict((_name(path, ""), leaf) for path, leaf in leaves)


class Functions:
    """Each program takes the weights first, and a batch's tensors in the order of its type."""

    def __init__(
        self,
        params: Any,
        state: Any,
        example: Any,
        loss: Callable[..., Any],
        predict: Callable[..., Any] | None,
        taps: Callable[..., Any] | None,
    ) -> None:
        trainable, others = _arrays(params, "params"), _arrays(state, "state")
        if not trainable:
            raise ValueError("params has no array, so there is nothing to train")
        if not trainable.keys().isdisjoint(others):
            others = {f"state.{name}": array for name, array in others.items()}
        self.initial = ModelWeights(*map(collections.OrderedDict, (trainable, others)))
        self.trees = ModelWeights(*map(jax.tree_util.tree_structure, (params, state)))
        self.batch_type = _batch_type(example)
        self.fields = _core.learning.features_and_labels(self.batch_type._native)
        self._loss, self._predict, self._taps = loss, predict, taps
        self._of_loss = _keywords(loss, "loss", dict.fromkeys([*_KEY, *_TRAINING, "state"]))
        if ("state" in self._of_loss) != (state is not None):
            raise TypeError("state= and a parameter `state` of the loss go together; give both")
        (self._rows,) = jax.export.symbolic_shape("batch")

    def _batched(self, spec: Any) -> list[Any]:
        return [
            jax.ShapeDtypeStruct((self._rows, *x.shape[1:]), jax.dtypes.canonicalize_dtype(x.dtype))
            for x in _nest.flatten(spec)
        ]

    def _next_state(self, result: Any, before: list[Any]) -> tuple[Any, list[Any]]:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("a loss that takes `state` must give (loss, next_state)")
        leaves, tree = jax.tree_util.tree_flatten(result[1])
        if tree != self.trees.non_trainable:
            raise TypeError(f"the next state must be a {self.trees.non_trainable}, got {tree}")
        for name, old, new in zip(self.initial.non_trainable, before, leaves, strict=True):
            if (old.shape, old.dtype) != (np.shape(new), jax.numpy.result_type(new)):
                raise TypeError(
                    f"the next state's '{name}' must be {old.aval}, got {jax.typeof(new)}"
                )
        return result[0], leaves

    def step(self, training: bool) -> Program:
        """`(weights, batch, key) -> (loss, next state, gradients)`, or the loss in evaluation."""

        def loss(params: list[Any], state: list[Any], batch: list[Any], key: Any) -> Any:
            offered = dict.fromkeys(_KEY, key) | dict.fromkeys(_TRAINING, training)
            offered["state"] = self.trees.non_trainable.unflatten(state)
            value = self._loss(
                self.trees.trainable.unflatten(params),
                _nest.pack(self.batch_type, batch),
                **{name: offered[name] for name in self._of_loss},
            )
            if "state" in self._of_loss:
                value, state = self._next_state(value, state)
            if getattr(value, "shape", None) != ():
                found = jax.typeof(value) if hasattr(value, "shape") else type(value).__name__
                raise TypeError(f"the loss must give a scalar, such as a mean, but gives {found}")
            return value, state if training else []

        function = jax.value_and_grad(loss, has_aux=True) if training else loss
        specs = *map(_specs, self.initial), self._batched(self.batch_type), _key_spec()
        program = capture(function, *specs)[0]
        if not training:
            return program
        # Once JAX has taken the gradient, its program no longer shows by which rules.
        plain = jax.make_jaxpr(loss)(*specs).jaxpr
        return dataclasses.replace(program, has_own_gradient=has_own_gradient(plain))

    def _applied(
        self, role: str, function: Callable[..., Any], training: bool
    ) -> tuple[Program, Any]:
        features = self.batch_type[self.fields[0]]
        names = _keywords(function, role, dict.fromkeys([*_KEY, *_TRAINING, "state"]))

        def flat(params: list[Any], state: list[Any], x: list[Any], key: Any) -> Any:
            offered = dict.fromkeys(_KEY, key) | dict.fromkeys(_TRAINING, training)
            offered["state"] = self.trees.non_trainable.unflatten(state)
            given = self.trees.trainable.unflatten(params), _nest.pack(features, x)
            result = function(*given, **{name: offered[name] for name in names})
            return _by_path(result) if role == "taps" else result

        return capture(flat, *map(_specs, self.initial), self._batched(features), _key_spec())

    def outputs(self, training: bool) -> tuple[Program, Any] | None:
        """`(weights, x, key) -> outputs`, and the outputs' pytree of specs."""
        return None if self._predict is None else self._applied("predict", self._predict, training)

    def taps(self, training: bool) -> tuple[Program, Any] | None:
        """Likewise, for an `OrderedDict` of arrays."""
        return None if self._taps is None else self._applied("taps", self._taps, training)

    def metric(self, function: Callable[[Any, Any], Any], outputs: Any) -> Program:
        """`(outputs, y) -> value`, where the values of single examples are averaged."""
        labels = self.batch_type[self.fields[1]]

        def flat(output: Any, y: list[Any]) -> Any:
            value = jax.numpy.asarray(function(output, _nest.pack(labels, y)))
            is_batched = any(map(jax.export.is_symbolic_dim, value.shape))
            return value.mean() if is_batched else value

        return capture(flat, outputs, self._batched(labels))[0]
