"""Text by client, tokenized for a language model or a classifier."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hansa import _core
from hansa.data._clients import Clients
from hansa.data._federation import from_table, settings_of
from hansa.data._records import Record, read_records
from hansa.data._tokenizing import Example, Tokenizing

Path = str | os.PathLike[str]
ByClient = dict[str, list[Example]]

_SPLITTING = "partition", "test_fraction", "test_at_clients", "seed"


@dataclasses.dataclass(frozen=True)
class Texts:
    """Tokenized examples without padding, which a run takes as its `data`.

    Attributes:
        train: Each client's examples. One is a dict of `input_ids`, `attention_mask` and `labels`.
        test: Those that are held out: by client or, if they belong to none, in a list; or `None`.
        classes: The name of each class, by number; empty for a language model or a regression.
        has_found_classes: Whether they were numbered from this data, as other data might not be.
        has_default_test: Whether `test` was held out though no `test_fraction` asked for it.
        vocabulary_size: The tokenizer's, if it tells.
    """

    train: ByClient = dataclasses.field(repr=False)
    test: ByClient | list[Example] | None = dataclasses.field(repr=False)
    classes: list[str]
    has_found_classes: bool = False
    has_default_test: bool = dataclasses.field(default=False, repr=False)
    vocabulary_size: int | None = dataclasses.field(default=None, repr=False)

    def example_batch(self) -> dict[str, Any]:
        """Two of the longest examples as one batch, for `from_torch_module`."""
        examples = (example for own in self.train.values() for example in own)
        longest = max(examples, key=lambda example: len(example["input_ids"]))
        return {name: np.stack([value, value]) for name, value in longest.items()}


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _check_keys(keys: dict[str, Any]) -> None:
    for key in sorted(keys.keys() - set(_SPLITTING)):
        raise TypeError(f"unexpected keyword argument '{key}'")


def _deal(
    tokenizing: Tokenizing,
    records: Sequence[Record],
    examples: Sequence[list[Example]],
    labels: Sequence[Any] | None = None,
    **keys: Any,
) -> Texts:
    """Splits and labels the records as a table's rows. The pieces of one text stay together."""
    table = {"row": np.arange(len(records)), "label": labels or np.zeros(len(records), np.int32)}
    if "partition" not in keys:
        table["client"] = [record.owner or "0" for record in records]
        keys["client_column"] = "client"
    try:
        dealt = from_table(table, inputs={"row": "row"}, label_column="label", **keys)
    except ValueError as error:
        cell = r"the table: row (\d+), column '\w+'"
        message = re.sub(cell, lambda found: records[int(found[1])].place, str(error))
        message = re.sub(
            r'set `loss = "mean_squared_error"` in \[model\]', "set regression=True", message
        )
        raise ValueError(message) from None

    def examples_of(clients: Clients) -> Iterator[tuple[str, list[Example]]]:
        for client, own in clients.items():
            rows, y = own["x"].ravel(), own["y"]
            y = y if y.dtype.kind == "f" else y.astype(np.int64)
            yield (
                client,
                [
                    example | {"labels": label} if labels else example
                    for row, label in zip(rows, y, strict=True)
                    for example in examples[row]
                ],
            )

    test: Any = dict(examples_of(dealt.test)) if dealt.test else None
    if test and not dealt.test_has_clients:
        test = [example for piece in test.values() for example in piece]
    classes = dealt.classes if labels else []
    are_numbers = classes == [str(number) for number in range(len(classes))]
    is_found = not are_numbers and keys.get("classes") is None
    is_default = test is not None and keys.get("test_fraction") is None
    train = dict(examples_of(dealt.train))
    return Texts(train, test, classes, is_found, is_default, tokenizing.vocabulary_size)


def _warn_of(tokenizing: Tokenizing, path: Path) -> None:
    if tokenizing.truncated:
        warnings.warn(f"{path}: {tokenizing.truncated} examples were truncated", stacklevel=3)


def read_text(
    path: Path,
    tokenizer: Any,
    *,
    by: str | None = None,
    max_length: int | None = None,
    encoding: str = "UTF-8",
    **keys: Any,
) -> Texts:
    """Reads plain text for a causal language model. Each speech or file ends with end-of-text.

    Args:
        path: A file, or a folder of `.txt`.
        tokenizer: Hugging Face's, or one that is called in the same way.
        by: "speaker" or "file", as for the format "text".
        max_length: Longer text is split into several examples. By default, the tokenizer's.
        encoding: A name that iconv knows.
        **keys: `test_fraction`, which is 0.2, `partition`, `test_at_clients` and `seed`.
    """
    _check_keys(keys)
    tokenizing = Tokenizing(tokenizer, max_length, False)
    source = settings_of({"format": "text", "path": path, "by": by, "encoding": encoding})
    records, examples = [], []
    for client, passages in _core.data.read_passages(source).items():
        for number, passage in enumerate(passages, 1):
            place = f'{path}: client "{client}": passage {number}'
            with _at(place):
                pieces = tokenizing.text(passage) if passage.strip() else []
            # A file is one passage, of which a part is to be held out.
            for group in [[piece] for piece in pieces] if len(passages) == 1 else [pieces]:
                records += [Record({}, place, client)] if group else []
                examples += [group] if group else []
    if not records:
        raise ValueError(f"{path}: there is no text to learn from")
    return _deal(tokenizing, records, examples, **keys)


def _text_of(record: Record, name: str) -> str:
    text: str = record.get(name, str)
    if not text.strip():
        raise ValueError(f"{record.place}: the field {name!r} is empty")
    return text


def _for_language_model(record: Record, tokenizing: Tokenizing, text: str | None) -> list[Example]:
    if text is None and record.key("messages"):
        messages = record.get("messages", list)
        with _at(record.place):
            return [tokenizing.chat(messages)]
    if text is None and (record.key("prompt") or record.key("completion")):
        prompt, completion = record.get("prompt", str), _text_of(record, "completion")
        with _at(record.place):
            return [tokenizing.completion(prompt, completion)]
    whole = _text_of(record, text or "text")
    with _at(record.place):
        return tokenizing.text(whole)


def read_jsonl(
    path: Path,
    tokenizer: Any,
    *,
    client: str | None = None,
    text: str | Sequence[str] | None = None,
    label: str | None = None,
    classes: Sequence[Any] | int | None = None,
    regression: bool = False,
    max_length: int | None = None,
    truncate: bool = False,
    encoding: str = "UTF-8",
    **keys: Any,
) -> Texts:
    """Reads JSON Lines, or a JSON array, for a causal language model or a classifier.

    For a language model, an object has `text`, or a `prompt` and a `completion`, or `messages`.

    Args:
        path: A file, or a folder with one for each client.
        tokenizer: Hugging Face's, or one that is called in the same way.
        client: The field that says whose an example is. Without it, a file is one client.
        text: The field to read in place of "text". A classifier may take a pair.
        label: The field with the class, as a name or a number. It asks for a classifier.
        classes: The labels in the order of the model's outputs, or their count.
        regression: Whether the label is a number to predict.
        max_length: The most tokens of an example; by default, the tokenizer's. A language model's
            longer `text` is split into several, and any other example is refused.
        truncate: Cuts those others, and warns of how many.
        encoding: A name that iconv knows.
        **keys: `test_fraction`, which is 0.2, `partition`, `test_at_clients` and `seed`.
    """
    _check_keys(keys)
    if client is not None and "partition" in keys:
        raise TypeError("give either client= or partition=")
    if label is None and (classes is not None or regression or not isinstance(text, str | None)):
        raise TypeError("classes=, regression= and a pair of texts go with label=")
    tokenizing = Tokenizing(tokenizer, max_length, truncate)
    records = read_records(path, encoding)
    if client is not None:
        records = [dataclasses.replace(record, owner=record.name(client)) for record in records]
    if label is None:
        name = text if isinstance(text, str) else None
        examples = [_for_language_model(record, tokenizing, name) for record in records]
        _warn_of(tokenizing, path)
        return _deal(tokenizing, records, examples, **keys)
    names = [text or "text"] if isinstance(text, str | None) else list(text)
    if len(names) not in (1, 2):
        raise TypeError(f"text must name one field or two, got {names}")
    examples = []
    for record in records:
        texts = [_text_of(record, name) for name in names]
        with _at(record.place):
            examples.append([tokenizing.features(*texts)])
    _warn_of(tokenizing, path)
    labels = [record.name(label) for record in records]
    return _deal(
        tokenizing, records, examples, labels, classes=classes, regression=regression, **keys
    )
