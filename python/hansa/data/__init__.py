"""Federated data from files and tables, with no TensorFlow. docs/data.md describes the keys.

data = hansa.data.load("csv", "visits.csv", label_column="outcome", client_column="site")
cohort = data.train.cohort(data.train.ids[:10], batch_size=20)
state, metrics = process.next(state, cohort)
"""

from hansa.data._clients import Clients
from hansa.data._federation import Federation, encode, from_table, load, partition, read_clients
from hansa.data._texts import Texts, read_jsonl, read_text

__all__ = [
    "Clients",
    "Federation",
    "Texts",
    "encode",
    "from_table",
    "load",
    "partition",
    "read_clients",
    "read_jsonl",
    "read_text",
]
