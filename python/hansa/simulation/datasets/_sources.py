"""Client data from arrays, from files and from other client data."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any

from hansa.tensorflow._client_data import ClientData, DatasetFn, Derived, check_function
from hansa.tensorflow._module import tf


def _position_of(client_id: Any, ids: list[str]) -> Any:
    """Works inside a graph, and fails there for an unknown id."""
    matches = tf.equal(tf.constant(ids), client_id)
    known = tf.debugging.Assert(tf.reduce_any(matches), ["there is no client", client_id])
    with tf.control_dependencies([known]):
        return tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32)


class TestClientData(Derived):
    """Small data in memory, for tests and examples.

    Args:
        tensor_slices_dict: From each id to a list, tuple or dictionary that
            `tf.data.Dataset.from_tensor_slices` takes. It is copied.
    """

    __test__ = False  # pytest would take it for a test, by its name.

    def __init__(self, tensor_slices_dict: dict[str, Any]) -> None:
        if not isinstance(tensor_slices_dict, dict):
            raise TypeError(f"expected a dict by id, got {type(tensor_slices_dict).__name__}")
        first = next(iter(tensor_slices_dict.values()), None)
        for client_id, slices in tensor_slices_dict.items():
            is_plain = isinstance(slices, (list, tuple, dict)) and not hasattr(slices, "_fields")
            if not is_plain or not isinstance(slices, type(first)):
                raise TypeError(
                    f"client {client_id!r}: expected every client to have a list, or every one a"
                    f" plain tuple, or every one a dict, got {type(slices).__name__}"
                )
            if any(map(tf.is_tensor, tf.nest.flatten(slices))):
                raise TypeError(f"client {client_id!r}: expected NumPy values, got tensors")
        data = copy.deepcopy(tensor_slices_dict)

        def in_python(client_id: str) -> Any:
            if not data[client_id]:
                raise ValueError(f"client {client_id!r} has no data")
            return tf.data.Dataset.from_tensor_slices(data[client_id])

        def in_graph(client_id: Any) -> Any:
            choices = [lambda known=known: in_python(known) for known in data]
            return tf.switch_case(_position_of(client_id, list(data)), choices)

        super().__init__(data, in_graph, in_python)

    def create_tf_dataset_for_client(self, client_id: str) -> Any:
        """One client's dataset. Raises a `KeyError` for an unknown id."""
        return self._in_python(client_id)


class FilePerUserClientData(Derived):
    """A file for each client.

    Args:
        client_ids_to_files: From each id to a path.
        dataset_fn: From a path, which may be a string tensor, to a dataset.
    """

    def __init__(self, client_ids_to_files: Mapping[str, str], dataset_fn: DatasetFn) -> None:
        if not isinstance(client_ids_to_files, Mapping):
            raise TypeError(f"expected paths by id, got {type(client_ids_to_files).__name__}")
        check_function(dataset_fn, "dataset_fn")
        paths = {key: os.fspath(path) for key, path in sorted(client_ids_to_files.items())}

        def in_graph(client_id: Any) -> Any:
            return dataset_fn(tf.gather(list(paths.values()), _position_of(client_id, list(paths))))

        super().__init__(paths, in_graph, lambda key: dataset_fn(paths[key]), "dataset_fn")

    @classmethod
    def create_from_dir(
        cls, path: str | os.PathLike[str], create_tf_dataset_fn: DatasetFn | None = None
    ) -> FilePerUserClientData:
        """Each file of a folder is the client of its name. By default they are TFRecord files."""
        names = tf.io.gfile.listdir(os.fspath(path))
        files = {name: f"{os.fspath(path)}/{name}" for name in names}
        return cls(files, create_tf_dataset_fn or tf.data.TFRecordDataset)


class TransformingClientData(Derived):
    """Applies a function of each client's own to its examples, perhaps making several of each.

    Args:
        base_client_data: The clients to start from.
        make_transform_fn: From a new client's id to the function for its examples.
        expand_client_id: From a base client's id to those of the new clients made from it.
        reduce_client_id: The way back, which must also work on a string tensor.
    """

    def __init__(
        self,
        base_client_data: ClientData,
        make_transform_fn: Callable[[Any], Callable[[Any], Any]],
        expand_client_id: Callable[[str], list[str]] | None = None,
        reduce_client_id: Callable[[Any], Any] | None = None,
    ) -> None:
        base = base_client_data
        if not isinstance(base, ClientData):
            raise TypeError(f"base_client_data must be a ClientData, got {type(base).__name__}")
        check_function(make_transform_fn, "make_transform_fn")
        if (expand_client_id is None) != (reduce_client_id is None):
            raise ValueError("expand_client_id and reduce_client_id go together; one is missing")
        expand = expand_client_id or (lambda client_id: [client_id])
        reduce = reduce_client_id or (lambda client_id: client_id)

        def in_graph(client_id: Any) -> Any:
            dataset = base.serializable_dataset_fn(reduce(client_id))
            return dataset.map(make_transform_fn(client_id))

        def in_python(client_id: str) -> Any:
            origin = tf.convert_to_tensor(reduce(client_id)).numpy().decode()
            return base.create_tf_dataset_for_client(origin).map(make_transform_fn(client_id))

        ids = sorted(new for old in base.client_ids for new in expand(old))
        super().__init__(ids, in_graph, in_python)
