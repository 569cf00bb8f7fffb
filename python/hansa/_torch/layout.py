"""Where the elements of one of PyTorch's tensors lie in a dense array."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from hansa._torch import sizes
from hansa._torch.sizes import Shape, Size


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Memory is a row-major array of the shape `runs`, and each of PyTorch's axes is some of those.

    NCHW images that are kept as NHWC have the axes ((0,), (3,), (1,), (2,)), and once they are
    flattened ((0,), (2, 1)), with height and width as one run. An axis of size 1 has no run.
    """

    runs: Shape
    axes: tuple[tuple[int, ...], ...]

    @staticmethod
    def of(shape: Sequence[Size], order: Sequence[int] | None = None) -> Layout:
        """With the axes in memory in that order, which by default is their own."""
        stored = [a for a in (range(len(shape)) if order is None else order) if shape[a] != 1]
        axes = ((stored.index(a),) if a in stored else () for a in range(len(shape)))
        return Layout(tuple(shape[a] for a in stored), tuple(axes))

    @functools.cached_property
    def shape(self) -> Shape:
        return tuple(sizes.product(self.runs[run] for run in axis) for axis in self.axes)

    @property
    def sequence(self) -> list[int]:
        """The runs in PyTorch's order."""
        return [run for axis in self.axes for run in axis]

    @property
    def is_plain(self) -> bool:
        return self.sequence == sorted(self.sequence)

    @property
    def order(self) -> list[int]:
        """The axes as memory has them. One of size 1 stays behind its neighbour."""
        places: list[int] = []
        for axis in self.axes:
            places.append(min(axis, default=places[-1] if places else -1))
        return inverse(places)

    def permuted(self, order: Sequence[int]) -> Layout:
        return Layout(self.runs, tuple(self.axes[axis] for axis in order))

    def _rebuilt(self, axes: Sequence[Sequence[tuple[tuple[int, int], Size]]]) -> Layout:
        """From the pieces of each axis, as pairs of a key that sorts them in memory and a size."""
        pieces = dict(piece for axis in axes for piece in axis)
        keys = sorted(pieces)
        return Layout(
            tuple(pieces[key] for key in keys),
            tuple(tuple(keys.index(key) for key, _ in axis) for axis in axes),
        )

    def flattened(self) -> Layout:
        """One axis, of as few runs as can be."""
        pieces: list[tuple[tuple[int, int], Size]] = []
        previous = None
        for run in self.sequence:
            if previous == run - 1:
                pieces[-1] = pieces[-1][0], sizes.product([pieces[-1][1], self.runs[run]])
            else:
                pieces.append(((run, 0), self.runs[run]))
            previous = run
        return self._rebuilt([pieces])

    def reshaped(self, shape: Sequence[Size]) -> Layout | None:
        """`None` if elements would have to move."""
        if self.is_plain:
            return Layout.of(shape)
        flat = self.flattened()
        rest = [((run, 0), flat.runs[run]) for run in reversed(flat.sequence)]
        axes: list[list[tuple[tuple[int, int], Size]]] = []
        for wanted in shape:
            axes.append([])
            while wanted != 1:
                if not rest:
                    return None
                (run, part), size = rest.pop()
                if (left := sizes.quotient(wanted, size)) is not None:
                    axes[-1].append(((run, part), size))
                    wanted = left
                elif (left := sizes.quotient(size, wanted)) is not None:
                    axes[-1].append(((run, part), wanted))
                    rest.append(((run, part + 1), left))
                    wanted = 1
                else:
                    return None
        return self._rebuilt(axes)

    def split(self, count: int) -> tuple[Layout, Layout]:
        """The layouts of all but the last `count` axes, and of those."""
        at = len(self.axes) - count
        front, back = (
            self._rebuilt([[((run, 0), self.runs[run]) for run in axis] for axis in axes])
            for axes in (self.axes[:at], self.axes[at:])
        )
        return front, back

    def __add__(self, inner: Layout) -> Layout:
        """With the axes of `inner` last, in memory too."""
        shifted = (tuple(run + len(self.runs) for run in axis) for axis in inner.axes)
        return Layout(self.runs + inner.runs, (*self.axes, *shifted))

    @property
    def size(self) -> Size:
        return sizes.product(self.runs)
