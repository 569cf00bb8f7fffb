"""Checks that each folder of the library includes only itself and the rows above it."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

ROWS = [
    ["base"],
    ["tensor"],
    # Loops that know no graph. An op's definition has its kernel, and so calls them.
    ["backends/cpu/kernels", "types"],
    ["graph", "ir"],
    ["ops"],
    ["ops/core"],
    ["ops/tf"],
    ["autodiff"],
    ["local"],
    ["engine", "language"],
    ["compiler", "formats", "templates"],
    ["backends/cpu", "backends/tensorflow"],
    ["backends"],
    ["data", "runtime"],
    ["aggregators"],
    ["privacy"],
    ["learning", "analytics"],
    ["run"],
    ["program"],
    # `rpc`, `sites` and `tff/worker` are a library of their own, which needs gRPC.
    ["report", "rpc", "tff"],
    ["sites", "tff/worker"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
# Protobuf's headers are slow to compile.
PROTOBUF_FOLDERS = ("formats", "rpc", "sites", "tff/worker")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(parts: Sequence[str]) -> str:
    """The entry of `ROWS` for a path inside the library: that of the innermost folder with one."""
    folders = ("/".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next((folder for folder in folders if folder in ROW_OF), parts[0])


def fault_in_include(folder: str, header: str) -> str | None:
    """Says what is wrong, if anything, when a file in `folder` includes `header`."""
    parts = header.split("/")
    is_protobuf = header.startswith("google/protobuf/") or header.endswith(".pb.h")
    if is_protobuf and folder not in PROTOBUF_FOLDERS:
        return f"protobuf headers belong in {', '.join(PROTOBUF_FOLDERS)}"
    if ".." in parts:
        return 'write the path from "hansa/"'
    if parts[0] != "hansa" or (included := layer_of(parts[1:])) == folder:
        return None
    if ROW_OF.get(included, len(ROWS)) >= ROW_OF[folder]:
        return f"{included} is not in a row above {folder}"
    return None


def find_faults(root: Path) -> Iterator[str]:
    """Gives a message per fault under `root`. Files directly in `root` may include anything."""
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        if folder.name not in ROW_OF:
            yield f"{folder}: the folder is in no row; add it to tools/check_layers.py"
            continue
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
            layer = layer_of(file.relative_to(root).parts)
            for number, line in enumerate(lines, start=1):
                include = INCLUDE.match(line)
                if include and (fault := fault_in_include(layer, include[1])):
                    yield f"{file}:{number}: includes {include[1]}: {fault}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the library's folder, src/hansa")
    faults = list(find_faults(parser.parse_args().root))
    print("\n".join(faults) or "The layers are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
