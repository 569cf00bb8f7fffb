"""Release managers that write files. Of several ranks, only rank 0 writes."""

from __future__ import annotations

import csv
import enum
import importlib
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hansa import _core, _ranks
from hansa.program import _nests
from hansa.program._references import materialize_value
from hansa.program._release import ReleasedValueNotFoundError, ReleaseManager

_END = "\r\n"


class CSVKeyFieldnameNotFoundError(Exception):
    """A CSV file that already exists has no column for the keys."""

    def __init__(self, file_path: str | bytes | os.PathLike[Any], key_fieldname: str) -> None:
        super().__init__(
            f"{os.fsdecode(file_path)} has no column {key_fieldname!r}; give the key_fieldname"
            " that it was written with, or another file"
        )


class CSVSaveMode(enum.Enum):
    """Whether a row is added to the file, or the whole file is replaced each time."""

    APPEND = "append"
    WRITE = "write"


def _cell(value: object) -> str:
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, (bool, int, float)):
        return str(value)
    return "" if value is None else _core.program.text_cell(str(value))


def _heading(name: str) -> str:
    plain = name.replace("/", "_").isidentifier()
    return name if plain else _core.program.text_cell(name)


def _parse(record: str) -> list[str]:
    return next(csv.reader([record]), [])


def _records(lines: Iterable[str]) -> Iterator[str]:
    """Each row as it is written, since parsing it would lose the quotes that mark text."""
    record = ""
    for line in lines:
        record += line
        if record.count('"') % 2 == 0:
            if record.strip():
                yield record.rstrip(_END)
            record = ""


class CSVFileReleaseManager(ReleaseManager[Any, int]):
    """Writes a row for each value, with a column for each leaf, such as `train/loss`.

    A value with new leaves adds columns. A key that is not above all earlier ones replaces the rows
    from that key on, so a program that resumes has each round once. Text is in quotes, and gets an
    apostrophe before it if a spreadsheet would take it for a formula.
    """

    def __init__(
        self,
        file_path: str | bytes | os.PathLike[Any],
        save_mode: CSVSaveMode = CSVSaveMode.APPEND,
        key_fieldname: str = "key",
    ) -> None:
        self._path = _nests.checked_path(file_path, "file_path")
        self._mode = CSVSaveMode(save_mode)
        if not key_fieldname:
            raise ValueError("key_fieldname is empty")
        self._key_name = key_fieldname
        if _ranks.rank() == 0:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._write(*self._read())

    def _read(self) -> tuple[list[str], list[tuple[int, str]]]:
        """The columns' names, and each row with its key."""
        if not self._path.exists():
            return [self._key_name], []
        with self._path.open(newline="", encoding="utf-8-sig") as lines:
            header, *records = list(_records(lines)) or [_heading(self._key_name)]
        names = [cell.removeprefix("'") for cell in _parse(header)]
        if self._key_name not in names:
            raise CSVKeyFieldnameNotFoundError(self._path, self._key_name)
        # A crash may have cut the last row short.
        if records and len(_parse(records[-1])) < len(names):
            records.pop()
        rows = []
        for number, record in enumerate(records, start=2):
            try:
                rows.append((int(_parse(record)[names.index(self._key_name)]), record))
            except (IndexError, ValueError):
                raise ValueError(f"{self._path}: row {number} has no whole number as key") from None
        return names, rows

    def _write(self, names: list[str], rows: list[tuple[int, str]]) -> None:
        records = [",".join(map(_heading, names)), *(record for _, record in rows)]
        _core.program.write_atomically(self._path, (_END.join(records) + _END).encode())
        self._names = names
        self._last_key = max((key for key, _ in rows), default=None)

    async def release(self, value: Any, key: int) -> None:
        key = _nests.checked_int(key, "key")
        leaves = _nests.leaves(await materialize_value(value))
        cells = {_nests.name_of(path): _cell(leaf) for path, leaf in leaves}
        if cells.setdefault(self._key_name, str(key)) != str(key):
            raise ValueError(f"the value has a {self._key_name!r} that is not its key, {key}")
        if _ranks.rank() != 0:
            return
        is_next = self._last_key is None or key > self._last_key
        if self._mode is CSVSaveMode.APPEND and is_next and cells.keys() <= set(self._names):
            with self._path.open("a", newline="", encoding="utf-8") as file:
                file.write(",".join(cells.get(name, "") for name in self._names) + _END)
            self._last_key = key
            return
        old_names, rows = self._read()
        names = list(dict.fromkeys([*old_names, *cells]))
        padding = "," * (len(names) - len(old_names))
        rows = [(earlier, record + padding) for earlier, record in rows if earlier < key]
        self._write(names, [*rows, (key, ",".join(cells.get(name, "") for name in names))])


class TensorBoardReleaseManager(ReleaseManager[Any, int]):
    """Writes each number as a scalar and each array of numbers as a histogram, and skips the rest.

    It needs neither TensorFlow nor TensorBoard.
    """

    def __init__(self, summary_dir: str | os.PathLike[str]) -> None:
        folder = _nests.checked_path(summary_dir, "summary_dir")
        self._file = None
        if _ranks.rank() == 0:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = _core.program.EventFile(folder)

    async def release(self, value: Any, key: int) -> None:
        key = _nests.checked_int(key, "key")
        entries = []
        for path, leaf in _nests.leaves(await materialize_value(value)):
            if isinstance(leaf, (int, float)) or hasattr(leaf, "__array__"):
                array = np.asarray(leaf)
                if array.dtype.kind in "iuf" and array.size > 0:
                    entries.append((_nests.name_of(path), array.astype(np.float64)))
        if self._file is not None:
            self._file.write(key, entries)


class SavedModelFileReleaseManager(ReleaseManager[Any, Any]):
    """Writes each value as a SavedModel that gives it when called. It needs TensorFlow."""

    def __init__(self, root_dir: str | os.PathLike[str], prefix: str = "release_") -> None:
        self._root = _nests.checked_path(root_dir, "root_dir")
        self._prefix = prefix
        if _ranks.rank() == 0:
            self._root.mkdir(parents=True, exist_ok=True)

    def _path(self, key: object) -> pathlib.Path:
        name = f"{self._prefix}{key}"
        if os.sep in name or name in ("", os.curdir, os.pardir):
            raise ValueError(f"the prefix and the key must make a file's name, got {name!r}")
        return self._root / name

    async def release(self, value: Any, key: Any) -> None:
        tf = importlib.import_module("tensorflow")
        path = self._path(key)
        value = await materialize_value(value)
        if _ranks.rank() != 0:
            return
        module = tf.Module()
        module.__call__ = tf.function(lambda: value, input_signature=(), autograph=False)
        with tempfile.TemporaryDirectory(dir=self._root) as scratch:
            whole = pathlib.Path(scratch, "model")
            tf.saved_model.save(module, str(whole), signatures={})
            if path.exists():
                shutil.rmtree(path)
            whole.rename(path)

    async def get_value(self, key: Any) -> Any:
        """The value that was released with that key, with arrays for its tensors."""
        path = self._path(key)
        if not path.exists():
            raise ReleasedValueNotFoundError(key)
        value = importlib.import_module("tensorflow").saved_model.load(str(path))()
        return _nests.map_leaves(lambda _, leaf: None if leaf is None else leaf.numpy(), value)
