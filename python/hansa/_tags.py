"""Numbers for the classes of containers, which C++ carries on its struct types."""

from __future__ import annotations

import functools
import itertools
import weakref

MADE_BY_CPP = 0
_NO_CONTAINER = 1
RECENT_CLASSES = 1024

# No number is used twice, so the tag of a class that has been collected stands for no container.
_numbers = itertools.count(_NO_CONTAINER + 1)
_tags: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


# While C++ builds a process, its types may be all that is left of a class that a factory or an
# optimizer made for itself. The cache keeps the latest classes alive until Python has them again.
@functools.lru_cache(maxsize=RECENT_CLASSES)
def tag_of(container: type | None) -> int:
    """The tag of a struct that Python makes. It is never `MADE_BY_CPP`."""
    if container is None:
        return _NO_CONTAINER
    tag = _tags.setdefault(container, next(_numbers))
    _classes[tag] = container
    return tag


def container_of(tag: int) -> type | None:
    """The inverse of `tag_of`."""
    return _classes.get(tag)
