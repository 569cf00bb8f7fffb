"""Columns from the tables of pandas, Arrow and Hugging Face, none of which is imported here."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def _is(value: object, module: str, *classes: str) -> bool:
    """An object of a library's class can exist only if that library has been imported."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def _from_pandas(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    return np.where(series.isna().to_numpy(), None, series.to_numpy(dtype=object))


def _from_arrow(column: Any) -> Any:
    plain = sys.modules["pyarrow"].types.is_primitive(column.type) and column.null_count == 0
    return column.to_numpy(zero_copy_only=False) if plain else column.to_pylist()


def _from_hugging_face(dataset: Any, name: str) -> Any:
    # The format "numpy" would round float64 to float32, and "arrow" leaves images encoded.
    column = dataset.select_columns([name])
    if _is(dataset.features[name], "datasets", "Value", "ClassLabel"):
        return _from_arrow(column.with_format("arrow")[:].column(name))
    return column.with_format(None)[:][name]


def _readers(table: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    """The columns' names, and what reads one."""
    if _is(table, "pandas", "DataFrame"):
        return list(table.columns), lambda name: _from_pandas(table[name])
    if _is(table, "pyarrow", "Table", "RecordBatch"):
        return table.schema.names, lambda name: _from_arrow(table.column(name))
    if _is(table, "datasets", "Dataset"):
        return table.column_names, lambda name: _from_hugging_face(table, name)
    if isinstance(table, Mapping):
        return list(table), table.__getitem__
    raise TypeError(
        "expected a pandas DataFrame, an Arrow Table, a Hugging Face Dataset or a mapping of"
        f" columns, got {type(table).__name__}"
    )


def _kind_of(cell: Any) -> str:
    if cell is None or (isinstance(cell, (float, np.floating)) and np.isnan(cell)):
        return "missing"
    if isinstance(cell, (str, bytes)):
        return "text"
    if isinstance(cell, (numbers.Number, np.bool_)):
        return "a number"
    if isinstance(cell, (list, tuple)) or hasattr(cell, "__array_interface__"):
        return f"an array of shape {list(np.shape(cell))}"
    return f"a {type(cell).__name__}"


def _from_cells(cells: Collection[Any]) -> Array:
    kinds = [_kind_of(cell) for cell in cells]
    kind = next((kind for kind in kinds if kind != "missing"), "a number")
    for row, own in enumerate(kinds):
        if own != kind and (own != "missing" or kind.startswith("an array")):
            raise ValueError(f"row {row} is {own}, but row {kinds.index(kind)} is {kind}")
    if kind == "text":
        return np.array([cell if isinstance(cell, (str, bytes)) else "" for cell in cells], object)
    if kind.startswith("an array"):
        return np.stack([np.asarray(cell) for cell in cells])
    if kind != "a number":
        raise TypeError(f"expected numbers, text or arrays of numbers, got {kind}")
    present = np.array([cell for cell in cells if cell is not None])
    if len(present) == len(cells) and present.dtype != object:
        return present
    # As floats, long ids would run together.
    if present.dtype.kind in "iu" and np.abs(present.astype(float)).max() > 2**53:
        return np.array(["" if cell is None else str(cell) for cell in cells], object)
    return np.array([np.nan if cell is None else float(cell) for cell in cells])


def is_hugging_face(value: object) -> bool:
    return _is(value, "datasets", "Dataset")


def to_array(column: Any) -> Array:
    # Token ids come so, and in great numbers.
    are_whole = isinstance(column, list) and set(map(type, column)) == {int}
    if are_whole and (whole := np.array(column)).dtype == np.int64:
        return whole
    if _is(column, "pandas", "Series"):
        column = _from_pandas(column)
    is_cells = isinstance(column, (list, tuple))
    array = _from_cells(column) if is_cells else np.asarray(column)
    if not is_cells and array.dtype == object and array.ndim == 1:
        array = _from_cells(array)
    is_text = array.dtype == object and all(isinstance(cell, (str, bytes)) for cell in array.flat)
    if array.dtype.kind not in "biufSU" and not is_text:
        raise TypeError(f"expected numbers, text or arrays of numbers, got {array.dtype}")
    return array.astype(object) if array.dtype.kind in "SU" else array


def columns_of(table: Any, wanted: Collection[str] | None) -> list[tuple[str, Array]]:
    """The table's columns, or those that are `wanted`, in any letter case. Missing text is ""."""
    names, read = _readers(table)
    if len(set(names)) < len(names):
        raise ValueError(f"two of the table's columns have one name: {names}")
    plain = {name.strip().lower() for name in wanted or ()}
    columns = []
    for name in names:
        if wanted is not None and str(name).strip().lower() not in plain:
            continue
        # Arrow keeps a DataFrame's row numbers under this name.
        if wanted is None and str(name).startswith("__index_level_"):
            continue
        try:
            columns.append((str(name), to_array(read(name))))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"column {name!r}: {error}; correct it, or list `features` without it"
            ) from None
    if not columns:
        raise ValueError(f"the table has none of the columns that are needed; it has {names}")
    return columns


def splits_of(table: Any) -> tuple[Any, Any]:
    """The training and the test table of a Hugging Face `DatasetDict`; else `table` and `None`."""
    if not _is(table, "datasets", "DatasetDict"):
        return table, None
    if "train" not in table:
        raise ValueError(f"expected a split called 'train', got {list(table)}; pass one of them")
    return table["train"], table.get("test")


def categorical_columns(table: Any) -> list[str]:
    """The columns that the table itself declares to be categories."""
    if _is(table, "pandas", "DataFrame"):
        return [str(name) for name, dtype in table.dtypes.items() if dtype.name == "category"]
    if _is(table, "pyarrow", "Table", "RecordBatch"):
        is_dictionary = sys.modules["pyarrow"].types.is_dictionary
        return [field.name for field in table.schema if is_dictionary(field.type)]
    if _is(table, "datasets", "Dataset"):
        return [
            name for name, kind in table.features.items() if _is(kind, "datasets", "ClassLabel")
        ]
    return []
