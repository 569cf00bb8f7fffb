"""Saves a program's state, so that it can resume."""

from __future__ import annotations

import abc
import functools
import json
import os
import pathlib
import re
import warnings
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from hansa import _core, _ranks
from hansa.program import _first_layouts, _nests, _version_1
from hansa.program._first_layouts import Leaves, Models
from hansa.program._references import materialize_value

ProgramStateValue: TypeAlias = Any
ProgramStateStructure = TypeVar("ProgramStateStructure")

# A file is an archive of tensors. The first is JSON with this version and an entry for each leaf.
# Version 2 has the same layout, and other states of some processes; see `_version_1`.
_FORMAT_VERSION = 2


class ProgramStateExistsError(Exception):
    """That version has been saved before."""

    def __init__(self, *, version: int, path: str) -> None:
        super().__init__(f"{path}: version {version} of the program's state already exists")


class ProgramStateNotFoundError(Exception):
    """That version has not been saved, or is no longer kept."""

    def __init__(self, version: int) -> None:
        super().__init__(f"there is no version {version} of the program's state")


class _DamageError(ValueError):
    """A file is not as it was written."""


class ProgramStateManager(abc.ABC, Generic[ProgramStateStructure]):
    """Keeps numbered versions of a program's state."""

    @abc.abstractmethod
    async def get_versions(self) -> list[int] | None:
        """The saved versions in order, or `None` if there are none."""

    @abc.abstractmethod
    async def load(self, version: int, structure: ProgramStateStructure) -> ProgramStateStructure:
        """That version, in the containers of `structure`, which is a state like it."""

    async def load_latest(
        self, structure: ProgramStateStructure
    ) -> tuple[ProgramStateStructure | None, int]:
        """The highest version and its number, or `(None, 0)`."""
        versions = await self.get_versions()
        if not versions:
            return None, 0
        return await self.load(max(versions), structure), max(versions)

    @abc.abstractmethod
    async def save(self, program_state: ProgramStateStructure, version: int) -> None:
        """Saves a state, which may hold references, as a new version."""


def _key(path: _nests.Path) -> tuple[str, ...]:
    return tuple(map(str, path))


def _bytes_tensor(content: bytes) -> Any:
    return np.frombuffer(content, np.uint8)


def _encode(path: _nests.Path, leaf: Any, tensors: list[Any]) -> list[Any]:
    """The leaf's kind, then its value or its place in `tensors`, to which it is added."""
    if not isinstance(leaf, np.generic) and isinstance(leaf, (type(None), int, float, str)):
        return ["plain", leaf]
    if isinstance(leaf, bytes):
        kind, tensor = "bytes", _bytes_tensor(leaf)
    elif isinstance(leaf, complex) or hasattr(leaf, "__array__"):
        tensor = np.asarray(leaf)
        kind = "text" if tensor.dtype.kind == "U" else "array"
        if tensor.ndim == 0 and not isinstance(leaf, np.ndarray):
            kind += " element"
    elif hasattr(leaf, "to_bytes") and hasattr(leaf, "from_bytes"):
        kind, tensor = "object", _bytes_tensor(leaf.to_bytes())
    else:
        raise TypeError(
            f"cannot save {_nests.name_of(path) or 'the state'}, a {type(leaf).__name__}: expected"
            " an array, a number, a string, or an object with to_bytes and from_bytes"
        )
    tensors.append(tensor)
    return [kind, len(tensors)]


def _decode(kind: str, content: Any, tensors: list[Any], like: Any) -> Any:
    if kind == "plain":
        return content
    tensor = np.asarray(tensors[content])
    if kind == "bytes":
        return tensor.tobytes()
    if kind == "object":
        # The class comes from the caller, and never from the file.
        return type(like).from_bytes(tensor.tobytes())
    if kind.startswith("text"):
        tensor = np.array([item.decode() for item in tensor.flat], np.str_).reshape(tensor.shape)
    return tensor[()] if kind.endswith("element") else tensor


def _leaves_of(structure: Any) -> dict[tuple[str, ...], Any]:
    return {_key(path): like for path, like in _nests.leaves(structure)}


def _read(file: pathlib.Path) -> tuple[int, Leaves]:
    """Its format version, and its leaves."""
    if _ranks.on_first(file.is_dir):
        raise ValueError(f"{file} is a folder, as TFF saves; Hansa reads only its own files")
    tensors = _ranks.on_first(lambda: _core.program.read_archive(file))
    if tensors is None:
        raise _DamageError(f"{file} is damaged or cut off: its checksum does not match")
    index = json.loads(tensors[0].tobytes())
    if index["version"] not in (1, _FORMAT_VERSION):
        raise ValueError(
            f"{file} has format version {index['version']}, and this Hansa reads 1 to"
            f" {_FORMAT_VERSION}"
        )
    return index["version"], {
        tuple(json.loads(text)): functools.partial(_decode, kind, content, tensors)
        for text, (kind, content) in index["leaves"].items()
    }


class FileProgramStateManager(ProgramStateManager[ProgramStateStructure]):
    """Keeps each version in one checksummed file, which appears only once it is whole and on disk.

    A state is containers of arrays, numbers, strings, `None`, and objects that have `to_bytes` and
    a class method `from_bytes`. No file holds a pickle.

    Of several ranks, all must call the manager, and only rank 0 uses the folder.

    Args:
        root_dir: The folder, which is made if need be.
        prefix: A file's name is this and its version.
        keep_total: The most versions to keep, or 0 for all. The newest always stays.
        keep_first: Whether the lowest version always stays.
        keep_every_k: Versions that are multiples of this are the last to be removed.
        layouts_from: For clients' states of a PyTorch module in format version 1: a file of that
            format with the server's state, and a structure like that state. With `()`, tensors
            whose layout the file does not tell stay as they were saved.
    """

    def __init__(
        self,
        root_dir: str | os.PathLike[str],
        prefix: str = "program_state_",
        keep_total: int = 5,
        keep_first: bool = True,
        keep_every_k: int = 1,
        *,
        layouts_from: tuple[str | os.PathLike[str], Any] | tuple[()] | None = None,
    ) -> None:
        self._root = _nests.checked_path(root_dir, "root_dir")
        if os.sep in prefix:
            raise ValueError(f"prefix must be the start of a file's name, got {prefix!r}")
        self._prefix = prefix
        self._keep_total = _nests.checked_int(keep_total, "keep_total")
        self._keep_first = keep_first
        self._keep_every_k = _nests.checked_int(keep_every_k, "keep_every_k")
        if self._keep_every_k < 1:
            raise ValueError(f"keep_every_k must be positive, got {keep_every_k}")
        if layouts_from is not None and not (
            isinstance(layouts_from, tuple) and len(layouts_from) in (0, 2)
        ):
            raise TypeError("layouts_from must be a pair: a file, and a structure like its state")
        self._layouts_from = layouts_from
        _ranks.on_first(lambda: self._root.mkdir(parents=True, exist_ok=True))

    def _path(self, version: int) -> pathlib.Path:
        return self._root / f"{self._prefix}{_nests.checked_int(version, 'version')}"

    def _models(self) -> Models | None:
        if not self._layouts_from:
            return None if self._layouts_from is None else []
        path, structure = self._layouts_from
        file = _nests.checked_path(path, "layouts_from")
        try:
            file_version, saved = _read(file)
        except _DamageError as error:
            # `load_latest` must not take it for damage to one of this manager's files.
            raise ValueError(f"layouts_from: {error}") from None
        wanted = _leaves_of(structure)
        models = _first_layouts.convert_named(saved, wanted, structure)
        named = [key for key in wanted if "trainable" in key]
        if file_version != 1 or not models or not all(key in saved for key in named):
            raise ValueError(
                f"layouts_from: {file} must have format version 1, and the model's weights where "
                "the structure has them"
            )
        return models

    def _versions(self) -> list[int]:
        pattern = re.compile(re.escape(self._prefix) + "(0|-?[1-9][0-9]*)")
        names = [file.name for file in self._root.glob("*")]
        return sorted(int(found[1]) for found in map(pattern.fullmatch, names) if found)

    def _remove(self, versions: list[int]) -> None:
        for version in versions:
            self._path(version).unlink()

    def _write(self, file: pathlib.Path, tensors: list[Any]) -> None:
        _core.program.write_archive(file, tensors)
        versions = self._versions()
        if 0 < self._keep_total < len(versions):
            spare = versions[1 if self._keep_first else 0 : -1]
            spare.sort(key=lambda old: old % self._keep_every_k == 0)
            self._remove(spare[: len(versions) - self._keep_total])

    async def get_versions(self) -> list[int] | None:
        return _ranks.on_first(self._versions) or None

    async def load(self, version: int, structure: ProgramStateStructure) -> ProgramStateStructure:
        file = self._path(version)
        if not _ranks.on_first(file.exists):
            raise ProgramStateNotFoundError(version)
        file_version, saved = _read(file)
        wanted = _leaves_of(structure)
        notes = []
        if file_version == 1:
            notes = _version_1.convert(saved, wanted, structure, self._models())
        if wanted.keys() != saved.keys():
            odd = min(wanted.keys() ^ saved.keys())
            raise TypeError(
                f"{file} does not fit the structure: only"
                f" {'the structure' if odd in wanted else 'the file'} has a leaf at"
                f" {json.dumps(odd)}"
            )
        for note in notes:
            warnings.warn(f"{file}: {note}", stacklevel=2)
        state: ProgramStateStructure = _nests.map_leaves(
            lambda path, like: saved[_key(path)](like), structure
        )
        return state

    async def load_latest(
        self, structure: ProgramStateStructure
    ) -> tuple[ProgramStateStructure | None, int]:
        """The highest version and its number, or `(None, 0)`.

        A damaged file that has an earlier one is renamed to NAME.damaged, with a warning.
        """
        try:
            return await super().load_latest(structure)
        except _DamageError as error:
            *earlier, newest = await self.get_versions() or []
            if not earlier:
                raise
            warnings.warn(f"{error}; falling back to version {earlier[-1]}", stacklevel=2)
            damaged = self._path(newest)
            _ranks.on_first(lambda: damaged.replace(f"{damaged}.damaged"))
        return await self.load_latest(structure)

    async def remove_all(self) -> None:
        """Removes every version, and no other file."""
        _ranks.on_first(lambda: self._remove(self._versions()))

    async def save(self, program_state: ProgramStateStructure, version: int) -> None:
        file = self._path(version)
        if _ranks.on_first(file.exists):
            raise ProgramStateExistsError(version=version, path=str(self._root))
        tensors: list[Any] = []
        saved = {}
        for path, leaf in _nests.leaves(await materialize_value(program_state)):
            text = json.dumps(_key(path))
            if text in saved:
                raise ValueError(f"two keys of the state are both written {_nests.name_of(path)}")
            saved[text] = _encode(path, leaf, tensors)
        index = json.dumps({"version": _FORMAT_VERSION, "leaves": saved}).encode()
        _ranks.on_first(lambda: self._write(file, [_bytes_tensor(index), *tensors]))
