"""A population of Hansa's readers as TFF's `ClientData`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hansa.tensorflow._client_data import Derived
from hansa.tensorflow._module import tf

if TYPE_CHECKING:
    from hansa.data._clients import Clients


class NativeClientData(Derived):
    """The clients of one of Hansa's readers."""

    _can_be_traced = False

    def __init__(self, clients: Clients) -> None:
        def constant(array: Any) -> Any:
            # TensorFlow cannot tell that an empty array of objects is one of strings.
            return tf.constant(array, tf.string if array.dtype == object else None)

        def in_python(client_id: str) -> Any:
            tensors = tf.nest.map_structure(constant, clients[client_id])
            return tf.data.Dataset.from_tensor_slices(tensors)

        def read(client_id: Any) -> list[Any]:
            return list(tf.nest.flatten(clients[np.asarray(client_id).item().decode()]))

        def in_graph(client_id: Any) -> Any:
            specs = tf.nest.flatten(self.element_type_structure)
            tensors = tf.numpy_function(read, [client_id], [spec.dtype for spec in specs])
            columns = [
                tf.ensure_shape(tensor, [None, *spec.shape])
                for spec, tensor in zip(specs, tf.nest.flatten(tensors), strict=True)
            ]
            return tf.data.Dataset.from_tensor_slices(
                tf.nest.pack_sequence_as(self.element_type_structure, columns)
            )

        super().__init__(clients.ids, in_graph, in_python)
