"""Federated data sets as `tf.data` datasets, under TFF's names."""

from hansa.simulation.datasets import cifar100, emnist, shakespeare
from hansa.simulation.datasets._mixing import (
    build_dataset_mixture,
    build_single_label_dataset,
    build_synthethic_iid_datasets,
)
from hansa.simulation.datasets._sources import (
    FilePerUserClientData,
    TestClientData,
    TransformingClientData,
)
from hansa.simulation.datasets._sql import (
    SqlClientData,
    load_and_parse_sql_client_data,
    save_to_sql_client_data,
)
from hansa.tensorflow._client_data import ClientData

__all__ = [
    "ClientData",
    "FilePerUserClientData",
    "SqlClientData",
    "TestClientData",
    "TransformingClientData",
    "build_dataset_mixture",
    "build_single_label_dataset",
    "build_synthethic_iid_datasets",
    "cifar100",
    "emnist",
    "load_and_parse_sql_client_data",
    "save_to_sql_client_data",
    "shakespeare",
]
