"""Writes the table of TFF's public names at the end of docs/from-tff.md.

It needs a Python that can import both TFF and Hansa. It also prints each function or class whose
parameters Hansa does not start with.
"""

import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

PAGE = Path("docs/from-tff.md")
HEADING = "## Names\n"


def is_namespace(value: object) -> bool:
    return inspect.ismodule(value) and value.__name__.startswith("tensorflow_federated.python.")


def public_members(module: ModuleType) -> dict[str, Any]:
    """What a package's `__init__.py` imports by name, or what a plain module defines."""
    members = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    if not hasattr(module, "__path__"):
        return {
            name: value
            for name, value in members.items()
            if getattr(value, "__module__", None) == module.__name__ and callable(value)
        }
    # Importing a package's files makes them attributes of it too.
    lines = inspect.getsource(module).splitlines()
    imported = {line.split()[-1] for line in lines if line.startswith("from ")}
    return {name: value for name, value in members.items() if name in imported}


def namespaces(
    path: str, theirs: ModuleType, ours: Any
) -> Iterator[tuple[str, dict[str, Any], Any]]:
    members = public_members(theirs)
    yield path, {name: value for name, value in members.items() if not is_namespace(value)}, ours
    for name, value in sorted(members.items()):
        if is_namespace(value):
            yield from namespaces(f"{path}.{name}", value, getattr(ours, name, None))


def parameters(value: Any) -> list[str] | None:
    try:
        listed = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    variadic = any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in listed)
    return None if variadic else [one.name for one in listed]


def main() -> None:
    tff, hansa = map(importlib.import_module, ("tensorflow_federated", "hansa"))
    rows, present, total = [], 0, 0
    for path, members, ours in namespaces("tff", tff, hansa):
        found = sorted(name for name in members if hasattr(ours, name))
        lists = (found, sorted(members.keys() - found))
        if members:
            cells = (", ".join(f"`{name}`" for name in names) for names in lists)
            rows.append(f"| `{path}` | {' | '.join(cells)} |\n")
        present, total = present + len(found), total + len(members)
        for name in found:
            wanted, given = parameters(members[name]), parameters(getattr(ours, name))
            if wanted is not None and given is not None and given[: len(wanted)] != wanted:
                print(f"{path}.{name}: TFF takes {wanted}, Hansa {given}")
    text = PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING
    text += f"\nHansa has {present} of the {total} public names of TFF {tff.__version__}."
    text += " `make docs-tff` writes this table.\n\n| Module | Present | Absent |\n|---|---|---|\n"
    PAGE.write_text(text + "".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
