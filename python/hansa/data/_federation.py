"""Reading, splitting and encoding, all of which the native library does."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from hansa import _core
from hansa._settings import plain_settings
from hansa.data import _tables
from hansa.data._clients import Clients, checked_seed, structured

# What the native library looks for if `label_column` is not given.
_USUAL_LABELS = ("label", "labels", "y", "target")


class Federation:
    """Clients whose examples are ready for a model, as `x` and `y`.

    Attributes:
        train: The clients that train.
        test: The test examples, or `None`.
        test_has_clients: If false, `test` is merely cut into pieces, so that threads can share it.
        validation: Whole clients that never train, or `None`.
        classes: The name of each class, by number; empty for a regression.
    """

    def __init__(self, native: _core.data.Federation) -> None:
        self._native = native
        train, test, validation = native.splits()
        self.train = Clients(train)
        self.test = None if test is None else Clients(test)
        self.validation = None if validation is None else Clients(validation)
        self.test_has_clients: bool = native.test_has_clients
        self.classes: list[str] = native.classes

    @property
    def encoding(self) -> str:
        """What `encode` needs, as JSON to keep beside the model."""
        return self._native.encoding()

    def summary(self) -> dict[str, Any]:
        """What `hansa data --json` prints. It reads every client."""
        return dict(json.loads(self._native.summary(True)))

    def describe(self) -> str:
        """What `hansa data` prints. It reads every client."""
        return self._native.summary(False)

    def __repr__(self) -> str:
        return f"Federation(train={self.train}, test={self.test}, validation={self.validation})"


def settings_of(keys: Mapping[str, object]) -> _core.program.Settings:
    given = {key: value for key, value in keys.items() if value is not None}
    return _core.program.Settings.from_dict(plain_settings(given, ""), "hansa.data")


def _columns_in(key: object) -> list[str]:
    """The names in a key such as `inputs`, at any depth."""
    if isinstance(key, (dict, list)):
        parts = key.values() if isinstance(key, dict) else key
        return [name for part in parts for name in _columns_in(part)]
    return [] if key is None else [str(key)]


def load(
    format: str,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    regression: bool | None = None,
    **keys: Any,
) -> Federation:
    """Reads data as an experiment's `[data]` table would.

    Args:
        format: One of an experiment's formats, or "parquet", which needs pyarrow.
        path: A file or a folder.
        seed: Keys the partition and what is held out, as an experiment's `seed` does.
        regression: Whether the label is a number to predict. By default it is if the labels are
            numbers that cannot be those of classes.
        **keys: The table's other keys, such as `label_column` or `partition`.
    """
    if format == "parquet":
        read = importlib.import_module("pyarrow.parquet").read_table
        test_path = keys.pop("test_path", None)
        test = None if test_path is None else read(test_path)
        return from_table(read(path), test, seed=seed, regression=regression, **keys)
    settings = settings_of({"format": format, "path": path, "seed": checked_seed(seed), **keys})
    return Federation(_core.data.load(settings, regression))


def from_table(
    table: Any, test: Any = None, *, seed: int = 0, regression: bool | None = None, **keys: Any
) -> Federation:
    """Treats a table in memory as `load` treats a CSV file.

    Args:
        table: A pandas `DataFrame`, an Arrow `Table`, a Hugging Face `Dataset` or `DatasetDict`,
            or a mapping from names to columns. A cell may be an array, such as an image.
        test: Another table, in place of `test_fraction`.
        seed: As in `load`.
        regression: As in `load`.
        **keys: As in `load`, but for those about files.
    """
    keys = plain_settings({key: value for key, value in keys.items() if value is not None}, "")
    table, own_test = _tables.splits_of(table)
    if test is None and ("test_fraction" not in keys or keys.get("merge_test")):
        test = own_test
    wanted = None
    if features := _columns_in([keys.get("features"), keys.get("inputs")]):
        by = keys["partition"].get("column") if isinstance(keys.get("partition"), dict) else None
        labels = _columns_in(keys.get("label_column")) or _USUAL_LABELS
        others = _columns_in([keys.get("weight_column"), keys.get("client_column"), by])
        wanted = [*features, *labels, *others]
    columns = _tables.columns_of(table, wanted)
    names = [name for name, _ in columns]
    if isinstance(listed := keys.get("categorical", []), list):
        declared = _tables.categorical_columns(table)
        keys["categorical"] = listed + [n for n in declared if n in names and n not in listed]
    tests = None if test is None else _tables.columns_of(test, names)
    settings = settings_of({"seed": checked_seed(seed), **keys})
    return Federation(_core.data.from_tables(settings, columns, tests, regression))


def read_clients(
    format: str, path: str | os.PathLike[str], **keys: Any
) -> tuple[Clients, Clients | None]:
    """The training and the test clients of a source, with their columns as they are stored.

    Nothing is encoded or held out. Examples that belong to no clients are all those of client "0".
    `keys` are those of `load` that say how to read, such as `split` and `client_column`.
    """
    train, test = _core.data.read_clients(settings_of({"format": format, "path": path, **keys}))
    assert train is not None
    return Clients(train), None if test is None else Clients(test)


def encode(encoding: str, table: Any) -> Any:
    """The `x` for each row of a new table, made exactly as that of the training data was.

    It is an array or, for several inputs, a dictionary or a tuple of them.

    Args:
        encoding: `Federation.encoding`, or the text of a run's encoding.json.
        table: As in `from_table`. Columns that are not features are ignored.
    """
    names = _core.data.feature_names(encoding)
    spec, arrays = _core.data.encode(encoding, _tables.columns_of(table, names))
    return structured(spec, iter(arrays))


def partition(
    labels: npt.ArrayLike, kind: str, clients: int, *, seed: int = 0, **keys: Any
) -> list[npt.NDArray[np.int64]]:
    """Deals examples to clients, and gives each client's row numbers.

    Args:
        labels: The class of each example, as numbers or text.
        kind: "iid", "shards", "labels", "dirichlet" or "quantity_skew".
        clients: How many there are. Some may come out empty.
        seed: As in `load`.
        **keys: The kind's own, such as `labels_per_client`, `alpha` or `sizes`.
    """
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"expected one label per example, got the shape {list(array.shape)}")
    classes = np.unique(array, return_inverse=True)[1].astype(np.int32)
    settings = settings_of({"kind": kind, "clients": clients, **keys})
    rows, bounds = _core.data.partition(settings, classes, checked_seed(seed))
    return np.split(rows, bounds[1:-1])
