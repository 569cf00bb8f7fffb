"""TFF's SQLite files, with their examples serialized or parsed to a given structure."""

from __future__ import annotations

import collections
import contextlib
import os
import pathlib
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from hansa import _core
from hansa.tensorflow._client_data import ClientData, DatasetFn, element_spec_of
from hansa.tensorflow._module import tf

_TABLES = """
CREATE TABLE examples (
  split_name TEXT NOT NULL, client_id TEXT NOT NULL, serialized_example_proto BLOB NOT NULL);
CREATE TABLE client_metadata (
  client_id TEXT NOT NULL, split_name TEXT NOT NULL, num_examples INTEGER NOT NULL);
CREATE INDEX examples_by_client ON examples (client_id, split_name);
"""


class DatabaseFormatError(ValueError):
    """The file is not a database with TFF's tables."""


@contextlib.contextmanager
def _as_format_error() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise DatabaseFormatError(str(error)) from None


class SqlClientData(ClientData):
    """The clients of an SQLite file. Each element is a serialized `tf.train.Example`.

    Args:
        database_filepath: The file, which is only read.
        split_name: The split to use, or `None` for all.
    """

    _can_be_traced = False

    def __init__(
        self, database_filepath: str | os.PathLike[str], split_name: str | None = None
    ) -> None:
        self._path = pathlib.Path(database_filepath).absolute()
        self._split = split_name
        with _as_format_error():
            self._file = _core.data.open_sqlite_records(self._path, split_name)
        self._ids = self._file.ids
        self._places = {client_id: place for place, client_id in enumerate(self._ids)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._split)

    def _records(self, client_id: str | bytes) -> Any:
        place = self._places.get(client_id.decode() if isinstance(client_id, bytes) else client_id)
        with _as_format_error():
            records = [] if place is None else self._file.read(place)
        return tf.constant(records, tf.string)

    def _in_graph(self, client_id: Any) -> Any:
        # TensorFlow's own SqlDataset takes no parameters, and opens the file for writing.
        records = tf.py_function(lambda key: self._records(key.numpy()), [client_id], tf.string)
        return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(records, [None]))

    @property
    def client_ids(self) -> list[str]:
        return self._ids

    @property
    def serializable_dataset_fn(self) -> DatasetFn:
        return self._in_graph

    @property
    def element_type_structure(self) -> Any:
        return tf.TensorSpec((), tf.string)

    def create_tf_dataset_for_client(self, client_id: str) -> Any:
        self._check_id(client_id)
        return tf.data.Dataset.from_tensor_slices(self._records(client_id))


def _stored_dtypes(element_spec: Any) -> dict[str, Any]:
    """For each feature, the one of a `tf.train.Example`'s three dtypes that holds it."""
    if not isinstance(element_spec, Mapping):
        raise TypeError(f"expected elements that are mappings of tensors, got {element_spec}")
    stored = {}
    for name, spec in element_spec.items():
        dtype = spec.dtype if isinstance(spec, tf.TensorSpec) and isinstance(name, str) else tf.bool
        if not (dtype == tf.string or dtype.is_floating or dtype.is_integer):
            raise TypeError(
                f"{name!r}: expected a tensor of strings, floats or integers, got {spec}"
            )
        stored[name] = tf.float32 if dtype.is_floating else tf.int64 if dtype.is_integer else dtype
    return stored


def _serialize(element: Mapping[str, Any], stored: Mapping[str, Any]) -> bytes:
    lists = {tf.string: "bytes_list", tf.float32: "float_list", tf.int64: "int64_list"}
    example = tf.train.Example()
    for name, dtype in stored.items():
        values = tf.reshape(element[name], [-1]).numpy().tolist()
        getattr(example.features.feature[name], lists[dtype]).value.extend(values)
    return bytes(example.SerializeToString())


def save_to_sql_client_data(
    client_ids: Iterable[str],
    dataset_fn: Callable[[str], Any],
    database_filepath: str | os.PathLike[str],
    allow_overwrite: bool = False,
    split_names_by_client_id: Mapping[str, str] | None = None,
) -> None:
    """Writes clients to an SQLite file, which appears only once it is whole.

    Args:
        client_ids: The clients.
        dataset_fn: From an id to a dataset whose elements are flat mappings of tensors. Floats are
            stored as float32.
        database_filepath: The file.
        allow_overwrite: Whether it may take the place of an existing file.
        split_names_by_client_id: Each client's split; by default all are in "default_split".
    """
    path = pathlib.Path(database_filepath)
    if path.exists() and not allow_overwrite:
        raise FileExistsError(f"{path} exists; pass allow_overwrite=True to replace it")
    splits = split_names_by_client_id
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        partial = pathlib.Path(scratch, path.name)
        with contextlib.closing(sqlite3.connect(partial)) as database, database:
            database.executescript(_TABLES)
            first_spec = None
            for client_id in client_ids:
                if splits is not None and client_id not in splits:
                    raise ValueError(f"split_names_by_client_id lacks the client {client_id!r}")
                split = "default_split" if splits is None else splits[client_id]
                dataset = dataset_fn(client_id)
                spec = element_spec_of(dataset, "dataset_fn")
                stored = _stored_dtypes(spec)
                first_spec = first_spec or spec
                if spec != first_spec:
                    raise TypeError(f"client {client_id!r}: expected {first_spec}, got {spec}")
                rows = [(split, client_id, _serialize(element, stored)) for element in dataset]
                database.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
                counts = (client_id, split, len(rows))
                database.execute("INSERT INTO client_metadata VALUES (?, ?, ?)", counts)
        partial.replace(path)


def load_and_parse_sql_client_data(
    database_filepath: str | os.PathLike[str],
    element_spec: Mapping[str, Any],
    split_name: str | None = None,
) -> ClientData:
    """Reads what `save_to_sql_client_data` wrote, given the elements' shapes and dtypes."""
    stored = _stored_dtypes(element_spec)
    if not pathlib.Path(database_filepath).exists():
        raise FileNotFoundError(f"there is no file {database_filepath}")
    features = {
        name: tf.io.FixedLenFeature(spec.shape, stored[name]) for name, spec in element_spec.items()
    }

    def parse(record: Any) -> Any:
        parsed = tf.io.parse_single_example(record, features)
        return collections.OrderedDict(
            (name, tf.cast(parsed[name], spec.dtype)) for name, spec in element_spec.items()
        )

    return SqlClientData(database_filepath, split_name).preprocess(lambda data: data.map(parse))
