"""The model, as a round's function calls it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hansa import _core, _native_types
from hansa._errors import shows_users_line
from hansa.arrays._array import Array
from hansa.arrays._tracing import from_symbols, to_symbols
from hansa.learning._algorithm.values import Batch
from hansa.learning._algorithm.weights import RecordedWeights, Weights, native_of

Tap = str | Sequence[str] | None


def _tapped(done: _core.algorithm.Pass, tap: str | Sequence[str]) -> Any:
    return Array(done.tap(tap)) if isinstance(tap, str) else tuple(Array(done.tap(x)) for x in tap)


class Model:
    """Each method takes weights. If they are only a part, the server's stand in for the rest.

    `tap` is the name of an inner module or layer, or a list of names, and stands for its output.
    """

    def __init__(self, native: _core.algorithm.Network, server: _core.algorithm.Server) -> None:
        self._server = server
        self._native = native
        self._batch_type = _native_types.from_native(native.batch_type())

    def _batch(self, batch: Any) -> _core.Symbols:
        return to_symbols(tuple(batch) if isinstance(batch, Batch) else batch, self._batch_type)[0]

    def _pass(self, w: Weights, batch: _core.Symbols, training: bool) -> _core.algorithm.Pass:
        return (self._native.train if training else self._native.apply)(native_of(w), batch)

    @shows_users_line
    def apply(self, weights: Weights, x: Any, *, tap: Tap = None, training: bool = False) -> Any:
        """The outputs for a batch or for its features, or else what `tap` names."""
        if isinstance(x, Batch):
            batch = self._batch(x)
        else:
            place = _core.learning.features_and_labels(self._batch_type._native)[0]
            batch = self._native.batch_of(to_symbols(x, self._batch_type[place])[0])  # type: ignore[index]
        done = self._pass(weights, batch, training)
        return from_symbols(done.outputs()) if tap is None else _tapped(done, tap)

    @shows_users_line
    def loss(
        self,
        weights: Weights,
        batch: Any,
        *,
        loss: Callable[..., Any] | None = None,
        tap: Tap = None,
        training: bool = True,
    ) -> Any:
        """The model's own loss on a batch, or `loss(outputs, labels)`.

        With `tap`, that function also gets what it names. Without a function, the result is then
        the pair of the loss and that.
        """
        symbols = self._batch(batch)
        done = self._pass(weights, symbols, training)
        tapped = () if tap is None else (_tapped(done, tap),)
        if loss is None:
            return (Array(done.loss()), *tapped) if tapped else Array(done.loss())
        labels = from_symbols(self._native.labels_of(symbols))
        return loss(from_symbols(done.outputs()), labels, *tapped)

    @shows_users_line
    def grad(
        self,
        weights: Weights,
        batch: Any,
        *,
        loss: Callable[..., Any] | None = None,
        tap: Tap = None,
    ) -> Weights:
        """The gradient of what `Model.loss` gives in training. It can be differentiated again."""
        if loss is None and tap is not None:
            raise TypeError("tap= goes with a loss= of (outputs, labels, tapped)")
        if loss is None:
            return RecordedWeights(self._native.grad(native_of(weights), self._batch(batch)))
        value = self.loss(weights, batch, loss=loss, tap=tap)
        if not isinstance(value, Array):
            raise TypeError(f"the loss must give a scalar of the outputs, but gives {value!r}")
        return RecordedWeights(_core.algorithm.gradient(value._symbol, native_of(weights)))

    @property
    def taps(self) -> list[str]:
        """The names that `tap` takes, in the order in which they run."""
        return self._native.tap_names(self._server.weights)
