"""Where values live."""

from __future__ import annotations

from hansa import _core


class PlacementLiteral:
    """A group of participants. The only ones are `SERVER` and `CLIENTS`."""

    def __init__(self, native: _core.Placement) -> None:
        self._native = native

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def uri(self) -> str:
        return self.name.lower()

    @property
    def default_all_equal(self) -> bool:
        """Whether a value here is the same for all members, unless its type says otherwise."""
        return self.is_server()

    def is_server(self) -> bool:
        return self is SERVER

    def is_clients(self) -> bool:
        return self is CLIENTS

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"PlacementLiteral('{self.uri}')"

    def __reduce__(self) -> str:
        return self.name


SERVER = PlacementLiteral(_core.Placement.SERVER)
CLIENTS = PlacementLiteral(_core.Placement.CLIENTS)


def from_native(native: _core.Placement) -> PlacementLiteral:
    return SERVER if native == _core.Placement.SERVER else CLIENTS


def checked(placement: object) -> PlacementLiteral:
    if not isinstance(placement, PlacementLiteral):
        raise TypeError(f"expected SERVER or CLIENTS, got {placement!r}")
    return placement
