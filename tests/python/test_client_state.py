"""A user's own stateful computation, with its states in a store."""

from __future__ import annotations

import collections
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import hansa as tff
from hansa._client_state import ClientStateStore
from hansa._values import LazyClients

VECTORS = tff.type_at_clients(tff.TensorType(np.float32, [2]))


@tff.federated_computation(VECTORS, VECTORS)
def remember(client_state: Any, seen: Any) -> Any:
    """Each client keeps the sum of all that it has seen."""
    total = client_state + seen
    return collections.OrderedDict(total=tff.federated_sum(total), client_state=total)


@pytest.mark.parametrize("memory_bytes", [0, 1 << 20])
def test_states_follow_their_clients(memory_bytes: int, tmp_path: Path) -> None:
    store = ClientStateStore(np.zeros(2, np.float32), memory_bytes=memory_bytes, folder=tmp_path)
    store.run(remember, [[1, 2], [10, 20]], ids=["ann", "bob"])
    result = store.run(remember, seen=LazyClients(["cy", "ann"], lambda _: [100, 100]))
    assert result["total"].tolist() == [201, 202]
    assert result["client_state"] == []
    assert store.client_ids == ["ann", "bob", "cy"]
    assert [store.get(name).tolist() for name in ("ann", "bob", "new")] == [
        [101, 102],
        [10, 20],
        [0, 0],
    ]
    assert (store.bytes_on_disk > 0) == (memory_bytes == 0)


def test_a_round_that_fails_changes_no_state() -> None:
    store = ClientStateStore(np.zeros(2, np.float32))
    store.set("ann", [1, 1])
    with pytest.raises(TypeError, match="client 'bob'"):
        store.run(remember, [[1, 2], [1, 2, 3]], ids=["ann", "bob"])
    with pytest.raises(RuntimeError, match="while a round"):
        store.run(remember, LazyClients(["ann"], lambda _: store.set("cy", [5, 5])))
    store.set("bob", [2, 2])
    assert store.get("ann").tolist() == [1, 1]
    assert store.client_ids == ["ann", "bob"]


def test_bad_input_is_refused() -> None:
    store = ClientStateStore(np.zeros(2, np.float32))
    with pytest.raises(TypeError, match="ids must list"):
        store.run(remember, [[1, 2]])
    with pytest.raises(ValueError, match="twice"):
        store.run(remember, [[1, 2], [1, 2]], ids=["ann", "ann"])
    with pytest.raises(TypeError, match="a field 'client_state'"):
        store.run(tff.federated_computation(lambda x: x, VECTORS), ids=["ann"])
    with pytest.raises(TypeError, match=r"float32\[2\]"):
        store.set("ann", [1, 2, 3])
    with pytest.raises(TypeError, match="numeric and boolean"):
        ClientStateStore("text")
