"""Makes the computations of a C++ model from JAX's programs."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from hansa import _core
from hansa._types import Type
from hansa.arrays._array import Array, apply
from hansa.jax._program import Program, Var
from hansa.jax._rules.random import fresh_key
from hansa.jax._totals import Analysis, Formula
from hansa.jax._translate import add_problem, listing_problems, translate
from hansa.learning import _nest
from hansa.learning._tracing import trace
from hansa.learning.metrics._arrays import with_metrics
from hansa.learning.metrics._pooled import BUILT_IN, ClassificationMetric, Metric, Pooled
from hansa.learning.models._jax_functions import Functions

_Named = collections.OrderedDict
_trace = functools.partial(trace, on_arrays=True)
_MODES = {True: "training", False: "evaluation"}


def _as_function(metric: Metric) -> Callable[[Any, Any], Any]:
    assert not isinstance(metric, ClassificationMetric)
    if not isinstance(metric, Pooled):
        return metric

    def whole(output: Any, y: Any) -> Any:
        totals = metric.totals(output, y)
        return metric.final(jax.tree.map(lambda x: jax.numpy.asarray(x).astype(float), totals))

    return whole


def _is_softmax(var: Var) -> bool:
    """Whether it is `exp(x)` over the sum of that."""
    if var.maker is None or var.maker.name != "div":
        return False
    powers, total = var.maker.inputs
    while total.maker and total.maker.name in ("broadcast_in_dim", "reshape", "reduce_sum"):
        total = total.maker.inputs[0]
    return total is powers and powers.maker is not None and powers.maker.name == "exp"


def _values(program: Program, arguments: Sequence[Array], more: Iterable[Var]) -> dict[Var, Array]:
    wanted = [*program.outputs, *more]
    return dict(zip(wanted, translate(program.cut(program.inputs, wanted), arguments), strict=True))


class Conversion:
    """The loss has totals for each mode, since it may be another function in each."""

    def __init__(self, functions: Functions, metrics: Mapping[str, Metric]) -> None:
        self._functions = functions
        self._built_in = {n: x for n, x in metrics.items() if isinstance(x, ClassificationMetric)}
        self._steps = {training: functions.step(training) for training in _MODES}
        self._losses = {
            training: Analysis(program, exact=False).loss(program.outputs[0])
            for training, program in self._steps.items()
        }
        self._shown = {
            training: {"outputs": functions.outputs(training), "taps": functions.taps(training)}
            for training in _MODES
        }
        self._predict: Program | None = None
        self._outputs: Any = None
        if predicted := self._shown[False]["outputs"]:
            self._predict, self._outputs = predicted
        self._metrics = {
            name: functions.metric(_as_function(metric), self._outputs)
            for name, metric in metrics.items()
            if name not in self._built_in
        }
        self._formulas: dict[str, Formula] = {}

    def _analyze(self) -> None:
        for name, program in self._metrics.items():
            if formula := Analysis(program, exact=True).metric(program.outputs[0]):
                self._formulas[name] = formula
                continue
            add_problem(
                f"metrics.{name}",
                "it does not follow from sums over the examples, so its value would depend on the "
                "batches and the clients; write it with sums and means of each example's values, "
                f"or name a built-in one: {', '.join(BUILT_IN)}",
            )

    def _zeros(self) -> Any:
        losses = _Named((_MODES[mode], formula.zeros()) for mode, formula in self._losses.items())
        return _Named(
            loss=_Named(**losses, trained=np.int64(0)),
            **{name: formula.zeros() for name, formula in self._formulas.items()},
            num_examples=np.int64(0),
        )

    def _outputs_of(self, weights: Any, x: Any) -> list[Array]:
        assert self._predict is not None
        return translate(self._predict, [*_nest.flatten((weights, x)), fresh_key()])

    def _prediction(self, weights: Any, x: Any) -> Any:
        assert self._predict is not None
        # The clip changes nothing, and tells the metrics that these are probabilities.
        outputs = [
            apply("ClipByValue", array, *np.array([0, 1], var.dtype)) if _is_softmax(var) else array
            for array, var in zip(self._outputs_of(weights, x), self._predict.outputs, strict=True)
        ]
        return jax.tree.unflatten(jax.tree.structure(self._outputs), outputs)

    def _step(self, training: bool, weights: Any, totals: Any, batch: Any) -> Any:
        program, formula, mode = self._steps[training], self._losses[training], _MODES[training]
        key = fresh_key()
        values = _values(program, [*_nest.flatten((weights, batch)), key], formula.parts)
        count = apply("Shape", _nest.flatten(batch)[0])[0].astype(np.int64)
        rows, totals = count.astype(np.float64), _Named(totals)
        totals["num_examples"] += count
        totals["loss"][mode] = formula.count(totals["loss"][mode], values, rows)
        if training:
            totals["loss"]["trained"] += count
        parts = list(batch.values()) if isinstance(batch, Mapping) else list(batch)
        x, y = (parts[index] for index in self._functions.fields)
        if self._formulas:
            arguments = [*self._outputs_of(weights, x), *_nest.flatten(y)]
            for name, own in self._formulas.items():
                sums = _values(self._metrics[name], arguments, own.parts)
                totals[name] = own.count(totals[name], sums, rows)
        loss, *rest = (values[var] for var in program.outputs)
        outcome = _Named(loss=loss, examples=count, totals=totals, non_trainable=weights[1])
        if training:
            changed = _nest.pack((weights[1], weights[0]), rest)
            outcome["non_trainable"], outcome["gradients"] = changed
        for name, found in self._shown[training].items():
            if found is not None:
                arrays = translate(found[0], [*_nest.flatten((weights, x)), key])
                outcome[name] = jax.tree.unflatten(jax.tree.structure(found[1]), arrays)
        return outcome

    def _finalize(self, totals: Any) -> Any:
        rows, kept = totals["num_examples"].astype(np.float64), totals["loss"]
        trained = kept["trained"].astype(np.float64)
        loss = np.where(
            trained > 0,
            self._losses[True].finalize(kept[_MODES[True]], trained),
            self._losses[False].finalize(kept[_MODES[False]], rows),
        )
        metrics = {name: own.finalize(totals[name], rows) for name, own in self._formulas.items()}
        return _Named(loss=loss, **metrics, num_examples=totals["num_examples"])

    def model(self) -> tuple[_core.learning.Model, Type]:
        """The C++ model, which holds nothing of JAX's, and the type of its weights."""
        initial, batch = self._functions.initial, self._functions.batch_type
        with listing_problems("from_jax cannot convert this model"):
            self._analyze()
            first_weights, first_totals = _trace(lambda: initial), _trace(self._zeros)
            weights, totals = (x.type_signature.result for x in (first_weights, first_totals))
            steps = {
                mode: _trace(functools.partial(self._step, mode), weights, totals, batch)._native
                for mode in _MODES
            }
            finalize, predict = _trace(self._finalize, totals)._native, None
            if self._predict is not None:
                predict = _trace(
                    self._prediction, weights, batch[self._functions.fields[0]]
                )._native
        native = _core.learning.traced_model(
            batch._native,
            [name for part in initial for name in part],
            first_weights._native,
            first_totals._native,
            steps.__getitem__,
            finalize,
            None if predict is None else lambda: predict,
            {},
            list,
            None,
            _core.learning.layouts_read_by(steps[True]),
        )
        return with_metrics(native, self._built_in, classifies=True), weights
