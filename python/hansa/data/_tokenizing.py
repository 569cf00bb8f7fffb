"""Examples from text, by a tokenizer that behaves as Hugging Face's do."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

IGNORED = -100
# A tokenizer that knows of no limit gives a huge one.
_NO_LIMIT = 10**9
# JSON can spell these, as it does where a program has cut an emoji in two.
SURROGATE = re.compile(r"[\ud800-\udfff]")
_OTHER_NAMES_OF_ASSISTANT = {"assistant", "ai", "bot", "gpt", "model"}

Example = dict[str, Any]


def _ids_of(encoded: Any) -> list[int]:
    return list(encoded["input_ids"] if isinstance(encoded, Mapping) else encoded)


def _shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _turns_to_learn(messages: Sequence[Any]) -> list[int]:
    """The places of the assistant's, but for those with a `weight` of 0."""
    turns = []
    for at, message in enumerate(messages):
        role, weight = message["role"], message.get("weight")
        if role != "assistant":
            if str(role).strip().lower() in _OTHER_NAMES_OF_ASSISTANT:
                raise ValueError(f'the role "{role}" would not be learned; write "assistant"')
        elif weight not in (None, 0, 1):
            raise ValueError(f"a message's weight is 0 or 1, got {weight!r}")
        elif weight != 0:
            turns.append(at)
    if not turns or turns[0] == 0:
        raise ValueError(
            'expected a message with the role "assistant", after some other, whose weight is not 0'
        )
    return turns


class Tokenizing:
    """Each method raises a `ValueError`, without a place, for text that it cannot take whole."""

    def __init__(self, tokenizer: Any, max_length: int | None, truncate: bool) -> None:
        if not callable(tokenizer):
            raise TypeError(
                "expected a tokenizer, as AutoTokenizer.from_pretrained gives one, got "
                f"{type(tokenizer).__name__}"
            )
        if max_length is not None and max_length < 2:
            raise ValueError(f"max_length must be at least 2, got {max_length}")
        self._tokenizer = tokenizer
        self._limit = max_length or min(
            getattr(tokenizer, "model_max_length", _NO_LIMIT), _NO_LIMIT
        )
        self._truncates = truncate
        # How many examples have lost their ends.
        self.truncated = 0
        self.vocabulary_size = len(tokenizer) if isinstance(tokenizer, Sized) else None

    def _encode(self, *texts: str, **options: Any) -> Any:
        if half := SURROGATE.search("".join(texts)):
            raise ValueError(f"the text has {half[0]!a}, which is half of a character; remove it")
        # Otherwise it warns of lengths that are dealt with here.
        return self._tokenizer(*texts, verbose=False, **options)

    def _ended(self, ids: list[int]) -> list[int]:
        end = getattr(self._tokenizer, "eos_token_id", None)
        return ids if end is None or ids[-1:] == [end] else [*ids, end]

    def _note_length(self, length: int) -> None:
        if length > self._limit and not self._truncates:
            raise ValueError(
                f"the example has {length} tokens, and max_length is {self._limit}; raise that, or "
                "cut such examples with truncate=True"
            )
        self.truncated += length > self._limit

    def _labelled(self, ids: Sequence[int], labels: Sequence[int]) -> Example:
        self._note_length(len(ids))
        inputs, targets = (np.array(each[: self._limit], np.int64) for each in (ids, labels))
        # Nothing comes before the first token to predict it.
        if (targets[1:] == IGNORED).all():
            raise ValueError(
                "no token is left to learn"
                + (f" within the max_length of {self._limit}" if len(ids) > self._limit else "")
            )
        return {"input_ids": inputs, "attention_mask": np.ones_like(inputs), "labels": targets}

    def text(self, text: str) -> list[Example]:
        """In pieces that share one token, so that each token but the first is predicted once."""
        ids = self._ended(_ids_of(self._encode(text)))
        starts = range(0, max(len(ids) - 1, 1), self._limit - 1)
        pieces = (ids[start : start + self._limit] for start in starts)
        return [self._labelled(piece, piece) for piece in pieces]

    def completion(self, prompt: str, completion: str) -> Example:
        """A token that spans the two counts as the completion's."""
        ids = _ids_of(self._encode(prompt + completion))
        start = _shared_start(_ids_of(self._encode(prompt)), ids)
        ids = self._ended(ids)
        return self._labelled(ids, [IGNORED] * start + ids[start:])

    def chat(self, messages: Sequence[Any]) -> Example:
        """Only the assistant's turns are labelled."""
        if not all(
            isinstance(each, dict) and {"role", "content"} <= set(each) for each in messages
        ):
            raise ValueError('each of the messages needs a "role" and a "content"')
        if not getattr(self._tokenizer, "chat_template", None):
            raise ValueError("the tokenizer has no chat_template; use that of a model for chat")
        turns = _turns_to_learn(messages)

        def rendered(count: int, prompts: bool = False) -> str:
            try:
                render = self._tokenizer.apply_chat_template
                return str(render(messages[:count], tokenize=False, add_generation_prompt=prompts))
            except Exception as error:
                raise ValueError(f"the chat template refuses the messages: {error}") from error

        def encoded(text: str) -> list[int]:
            return _ids_of(self._encode(text, add_special_tokens=False))

        whole = rendered(len(messages))
        ids = encoded(whole)
        labels = [IGNORED] * len(ids)
        for turn in turns:
            before, after = rendered(turn, True), rendered(turn + 1)
            if not whole.startswith(after):
                raise ValueError(
                    "the chat template rewrites earlier turns, so the assistant's tokens cannot be "
                    "told; give each answer as a prompt and a completion"
                )
            start, end = (_shared_start(encoded(text), ids) for text in (before, after))
            labels[start:end] = ids[start:end]
        return self._labelled(ids, labels)

    def features(self, *texts: str) -> Example:
        """All that the tokenizer gives for one text, or for a pair."""
        encoded = self._encode(*texts)
        self._note_length(length := len(encoded["input_ids"]))
        if length > self._limit:
            # It keeps its special tokens.
            encoded = self._encode(*texts, truncation=True, max_length=self._limit)
        example = {name: np.array(values, np.int64) for name, values in encoded.items()}
        example.setdefault("attention_mask", np.ones_like(example["input_ids"]))
        return example
