"""A model in a file, for the experiments that run without Python."""

from __future__ import annotations

import os
import pathlib
from typing import Any

from hansa import _core, _ranks
from hansa._errors import shows_users_line
from hansa.learning.models._lowered import lower_model


@shows_users_line
def save_model_file(model: Any, path: str | os.PathLike[str]) -> None:
    """Saves a model with its loss, its metrics and its initial weights, for `[model] path`.

    The file replaces an earlier one only once it is whole. Of several ranks, rank 0 writes it.
    Frozen tensors of more than 16 MiB in all go to a file `assets-*.safetensors` beside it, which
    must move with it.

    Args:
        model: Whatever a builder takes as its `model_fn`. A batch must be the features, the
            labels and perhaps the examples' weights, all of tensors with a first axis of any size.
        path: The file, by convention with the ending `.hansa`.
    """
    file = pathlib.Path(path)
    native = lower_model(model).native
    _ranks.on_first(lambda: _core.program.write_model_file(file, native))
