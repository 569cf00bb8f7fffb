"""The objects of JSON Lines files, each with its place."""

from __future__ import annotations

import dataclasses
import json
import os
import pathlib
import re
from collections.abc import Iterator
from typing import Any

from hansa import _core
from hansa.data._tokenizing import SURROGATE

_ENDINGS = [".jsonl", ".ndjson", ".json"]
_SPACE = re.compile(r"[\s\ufeff]*")


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the field {max(names, key=names.count)!r} occurs twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_distinct)


@dataclasses.dataclass(frozen=True)
class Record:
    """`place` is such as "a.jsonl: line 7". `owner` is set for a file in a folder."""

    fields: dict[str, Any]
    place: str
    owner: str | None = None

    def key(self, name: str) -> str | None:
        """The field's own spelling, since names match in any letter case."""
        if name in self.fields:
            return name
        found = [key for key in self.fields if key.strip().lower() == name.lower()]
        return found[0] if len(found) == 1 else None

    def get(self, name: str, *kinds: type) -> Any:
        """Raises a `ValueError`, with the place, unless the field is there and of those kinds."""
        key = self.key(name)
        if key is None:
            raise ValueError(
                f"{self.place}: the field {name!r} is missing; it has {list(self.fields)}"
            )
        value = self.fields[key]
        if not isinstance(value, kinds):
            words: dict[type, str] = {str: "text", list: "a list"}
            wanted = " or ".join(dict.fromkeys(words.get(kind, "a number") for kind in kinds))
            got = json.dumps(value)
            raise ValueError(f"{self.place}: expected {wanted} in {key!r}, got {got[:40]}")
        return value

    def name(self, name: str) -> str:
        """A client's id or a class, as text. A whole number is one name however it is written."""
        value = self.get(name, str, int, float)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = value.strip() if isinstance(value, str) else json.dumps(value)
        if not text or value != value:
            raise ValueError(f"{self.place}: the field {name!r} has no value")
        if SURROGATE.search(text):
            raise ValueError(f"{self.place}: the field {name!r} has half of a character: {text!a}")
        return str(text)


def _values(text: str, path: pathlib.Path) -> Iterator[tuple[Any, str]]:
    """Those that follow each other, or those of one array, however they are spread over lines."""
    line, counted = 1, 0

    def place_of(position: int) -> str:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, position), position
        return f"{path}: line {line}"

    def skip(position: int) -> int:
        found = _SPACE.match(text, position)
        return found.end() if found else position

    at = skip(0)
    in_array = text.startswith("[", at)
    at = skip(at + in_array)
    while at < len(text) and not (in_array and text[at] == "]"):
        place = place_of(at)
        try:
            value, at = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise ValueError(f"{place}: this is not JSON: {cause}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place}: {error}") from None
        yield value, place
        at = skip(at)
        at = skip(at + text.startswith(",", at))
    if in_array and (at == len(text) or skip(at + 1) < len(text)):
        raise ValueError(f"{place_of(at)}: expected the file to end with the array's ]")


def read_records(path: str | os.PathLike[str], encoding: str) -> list[Record]:
    """Of a file, or of a folder with a file for each client."""
    path = pathlib.Path(path)
    files: list[tuple[pathlib.Path, str | None]] = [(path, None)]
    if path.is_dir():
        names = _core.data.list_files(path, _ENDINGS)
        owners = _core.data.ids_of_files(path, names)
        files = [(path / name, owner) for name, owner in zip(names, owners, strict=True)]
    records = []
    for file, owner in files:
        for value, place in _values(_core.data.read_text(file, encoding), file):
            if not isinstance(value, dict):
                got = json.dumps(value)[:40]
                raise ValueError(f'{place}: expected an object, such as {{"text": ...}}, got {got}')
            records.append(Record(value, place, owner))
    if not records:
        raise ValueError(f"{path}: it has no examples")
    return records
