"""A population of Hansa's readers as TFF's `ClientData`."""

from __future__ import annotations

import collections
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
        def in_python(client_id: str) -> Any:
            arrays = clients[client_id].items()
            # TensorFlow cannot tell that an empty array of objects is one of strings.
            tensors = [
                (n, tf.constant(a, tf.string if a.dtype == object else None)) for n, a in arrays
            ]
            return tf.data.Dataset.from_tensor_slices(collections.OrderedDict(tensors))

        def read(client_id: Any) -> list[Any]:
            return list(clients[np.asarray(client_id).item().decode()].values())

        def in_graph(client_id: Any) -> Any:
            specs = self.element_type_structure
            tensors = tf.numpy_function(read, [client_id], [spec.dtype for spec in specs.values()])
            columns = collections.OrderedDict(
                (name, tf.ensure_shape(tensor, [None, *spec.shape]))
                for (name, spec), tensor in zip(
                    specs.items(), tf.nest.flatten(tensors), strict=True
                )
            )
            return tf.data.Dataset.from_tensor_slices(columns)

        super().__init__(clients.ids, in_graph, in_python)
