"""The model, as a round's function calls it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hansa import _core, _native_types
from hansa._errors import shows_users_line
from hansa.arrays._array import Array
from hansa.learning._algorithm.values import Batch, Form, from_part
from hansa.learning._algorithm.weights import Weights, native_of

Tap = str | Sequence[str] | None


def _tapped(done: Any, tap: str | Sequence[str]) -> Any:
    return (
        from_part(done.tap(tap))
        if isinstance(tap, str)
        else tuple(from_part(done.tap(x)) for x in tap)
    )


class Model:
    """Each method takes weights. If they are only a part, the server's stand in for the rest.

    `tap` is the name of an inner module or layer, or a list of names, and stands for its output.
    """

    def __init__(self, native: Any, server: Any, form: Form) -> None:
        self._form = form
        self._server = server
        self._native = native
        self._batch_type = _native_types.from_native(native.batch_type())

    def _batch(self, batch: Any) -> Any:
        return self._form.fitted(
            tuple(batch) if isinstance(batch, Batch) else batch, self._batch_type
        )

    def _pass(self, w: Weights, batch: Any, training: bool) -> Any:
        return (self._native.train if training else self._native.apply)(native_of(w), batch)

    @shows_users_line
    def apply(self, weights: Weights, x: Any, *, tap: Tap = None, training: bool = False) -> Any:
        """The outputs for a batch or for its features, or else what `tap` names."""
        if isinstance(x, Batch):
            batch = self._batch(x)
        else:
            place = _core.learning.features_and_labels(self._batch_type._native)[0]
            batch = self._native.batch_of(self._form.fitted(x, self._batch_type[place]))  # type: ignore[index]
        done = self._pass(weights, batch, training)
        return from_part(done.outputs()) if tap is None else _tapped(done, tap)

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
        fitted = self._batch(batch)
        done = self._pass(weights, fitted, training)
        tapped = () if tap is None else (_tapped(done, tap),)
        if loss is None:
            return (from_part(done.loss()), *tapped) if tapped else from_part(done.loss())
        labels = from_part(self._native.labels_of(fitted))
        return loss(from_part(done.outputs()), labels, *tapped)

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
            gradient: Weights = from_part(self._native.grad(native_of(weights), self._batch(batch)))
            return gradient

        def value() -> Array:
            result = self.loss(weights, batch, loss=loss, tap=tap)
            if not isinstance(result, Array):
                raise TypeError(f"the loss must give a scalar of the outputs, but gives {result!r}")
            return result

        native_of(weights)
        return self._form.gradient(value, weights)

    @property
    def taps(self) -> list[str]:
        """The names that `tap` takes, in the order in which they run."""
        return list(self._native.tap_names(self._server.weights))
