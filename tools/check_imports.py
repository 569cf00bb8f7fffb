"""Checks that the Python package imports only downwards through its layers, and in no circle.

An import counts wherever it stands, also inside a function or as `import_module("...")`. Only
those under `if TYPE_CHECKING:` do not.
"""

import argparse
import ast
import graphlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# A part is a folder or a file directly in the package. It imports itself and the rows above it.
ROWS = [
    ["core"],
    # The front ends.
    ["arrays", "tensorflow"],
    ["_torch", "jax"],
    ["aggregators"],
    ["data", "learning"],
    ["run"],
    # TFF's other modules, and the small ones beside them.
    ["analytics", "backends", "framework", "privacy", "program", "ranks"],
    ["graph", "simulation", "test", "types"],
    ["__init__"],
]
ROW_OF = {part: row for row, parts in enumerate(ROWS) for part in parts}
# The core is these, and each private file that is in no row.
CORE = ("_blocks", "_core", "structure", "templates")
IMPORTERS = ("import_module", "__import__")


def running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if (
        isinstance(node, ast.If)
        and ast.unparse(node.test).removeprefix("typing.") == "TYPE_CHECKING"
    ):
        children = node.orelse
    for child in children:
        yield from running_nodes(child)


class Package:
    """The modules under `root`, by their dotted names."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.name = root.resolve().name
        self.files = {self.module_of(file): file for file in sorted(root.rglob("*.py"))}

    def module_of(self, file: Path) -> str:
        parts = self.name, *file.relative_to(self.root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    def part_of(self, module: str) -> str:
        name = [*module.split("."), "__init__"][1]
        is_private_file = name.startswith("_") and not (self.root / name).is_dir()
        return "core" if name in CORE or (is_private_file and name not in ROW_OF) else name

    def is_module(self, name: str) -> bool:
        # The extension module has no source here.
        return name in self.files or name == f"{self.name}._core"

    def names_in(self, node: ast.AST, module: str) -> Iterator[str]:
        """The modules that one node imports. A name that is computed keeps its braces."""
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            folder = module.split(".")[: None if self.files[module].stem == "__init__" else -1]
            start = folder[: len(folder) + 1 - node.level] if node.level else []
            source = ".".join([*start, *filter(None, [node.module])])
            for alias in node.names:
                inner = f"{source}.{alias.name}"
                yield inner if self.is_module(inner) else source
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(IMPORTERS):
            yield from (ast.unparse(name).removeprefix("f").strip("'") for name in node.args[:1])

    def imports_of(self, module: str) -> dict[str, int]:
        """The package's modules that `module` imports, each with the line of its first import."""
        found: dict[str, int] = {}
        for node in running_nodes(ast.parse(self.files[module].read_bytes())):
            for name in self.names_in(node, module):
                if name.partition(".")[0] == self.name:
                    found.setdefault(name, getattr(node, "lineno", 0))
        return found


def folders_entered(module: str, imported: str) -> Iterator[str]:
    """The packages whose `__init__` runs when `module` imports a file inside them."""
    while imported := imported.rpartition(".")[0]:
        if not f"{module}.".startswith(f"{imported}."):
            yield imported


def fault_in_import(package: Package, part: str, imported: str) -> str | None:
    if "{" in imported:
        # The package's own `__getattr__` imports what users ask for.
        return None if part == "__init__" else "a computed name cannot be checked; spell it out"
    other = package.part_of(imported)
    if other == part or ROW_OF.get(other, len(ROWS)) < ROW_OF[part]:
        return None
    if other == "__init__":
        return "import the name from the module that defines it"
    return f"{other} is not in a row above {part}"


def find_faults(root: Path) -> Iterator[str]:
    """Gives a message per import against the layers, and one for the first circle."""
    package = Package(root)
    if not package.files:
        yield f"{root}: there is no Python file here"
    needs: dict[str, list[str]] = {}
    for module, file in package.files.items():
        part = package.part_of(module)
        if part not in ROW_OF:
            yield f"{file}: {part} is in no row; add it to tools/check_imports.py"
            continue
        for imported, line in package.imports_of(module).items():
            if fault := fault_in_import(package, part, imported):
                yield f"{file}:{line}: imports {imported}: {fault}"
            needs.setdefault(module, []).extend([imported, *folders_entered(module, imported)])
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        yield "these import each other in a circle: " + " -> ".join(reversed(error.args[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the package's folder, python/hansa")
    faults = list(find_faults(parser.parse_args().root))
    print("\n".join(faults) or "The imports are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
