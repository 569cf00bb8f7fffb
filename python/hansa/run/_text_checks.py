"""Whether `Texts` were read for the model and the run that get them."""

from __future__ import annotations

import json
from collections.abc import Callable

import numpy as np

from hansa import _core
from hansa.data._texts import Texts
from hansa.data._tokenizing import IGNORED, Example
from hansa.learning.models._torch import TorchModel

# An embedding is often rounded up past its tokenizer's size, by a few percent at most.
_SIZE_TOLERANCE = 0.05


def _repeats_its_input(example: Example) -> bool:
    ids, labels = np.asarray(example["input_ids"]), np.asarray(example["labels"])
    return ids.shape == labels.shape and bool(((labels == ids) | (labels == IGNORED)).all())


def _check_task(example: Example, model: TorchModel) -> None:
    batch = model.input_spec._native
    labels = batch.fields[_core.learning.features_and_labels(batch)[1]][1]
    if labels.kind != _core.TypeKind.TENSOR or labels.shape is None:
        return
    has_sequences = np.ndim(example["labels"]) > 0
    if has_sequences and len(labels.shape) == 1:
        raise ValueError(
            "data: the texts were read for a language model, but the model takes one label for "
            "each example; name its field in read_jsonl's label="
        )
    if not has_sequences and list(labels.shape) == [None, None]:
        raise ValueError(
            "data: the texts have one label each, but the model takes one for each token; for a "
            "language model, leave read_jsonl's label= out"
        )
    if model._has_aligned_labels and _repeats_its_input(example):
        raise ValueError(
            "data: the texts were read for a model that predicts each next token, but this one "
            "does not shift its labels, so it would find the answers in its input. For an "
            "encoder-decoder such as T5, give each client a list of "
            "tokenizer(prompt, text_target=completion); for a masked language model, mask the "
            "tokens yourself"
        )


def _check_vocabulary(size: int, model: TorchModel, warn: Callable[[str], None]) -> None:
    batch = model.input_spec._native
    features = batch.fields[_core.learning.features_and_labels(batch)[0]][1]
    names = [name for name, _ in features.fields] if features.kind == _core.TypeKind.STRUCT else []
    rules = json.loads(model._native.token_rules)["tensors"]
    place = names.index("input_ids") if "input_ids" in names else 0
    rows = rules[place].get("count") if place < len(rules) else None
    if rows and abs(size - rows) > _SIZE_TOLERANCE * rows:
        warn(
            f"warning: the tokenizer has {size} tokens, but the model's embedding has {rows}; if "
            "it is not the model's own tokenizer, its ids mean other words to the model\n"
        )


def check_model(texts: Texts, model: object, warn: Callable[[str], None]) -> None:
    """Raises a `ValueError` if they are for another task, and warns of another tokenizer."""
    example = next((example for own in texts.train.values() for example in own), None)
    if example is None or not isinstance(model, TorchModel):
        return
    _check_task(example, model)
    if texts.vocabulary_size is not None:
        _check_vocabulary(texts.vocabulary_size, model, warn)


def check_private(texts: Texts, takes_their_test: bool) -> None:
    """Raises a `ValueError` if a run on them would show something of its clients without noise."""
    if texts.has_found_classes:
        raise ValueError(
            "data: a private run takes no classes from its clients; list them in read_jsonl's "
            "classes="
        )
    if takes_their_test and texts.test and texts.has_default_test:
        raise ValueError(
            "data: a fifth of the clients' texts was held out for tests, whose metrics would get "
            "no noise; read them with test_fraction=0, and give any public examples as test="
        )
