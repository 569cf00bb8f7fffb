"""Checks what the library's files include and call.

Each folder includes only itself and the rows above it, and only base/ calls what is particular to
Linux. Public headers, the built-in algorithms and the docs use only public headers.
"""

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
    # The gradient rule of a loop, for one, differentiates its step.
    ["autodiff"],
    ["ops/core"],
    ["ops/tf"],
    ["local"],
    ["engine", "language"],
    ["compiler", "formats", "templates"],
    ["backends/cpu", "backends/tensorflow"],
    # It leaves to the native engine what a device cannot do.
    ["backends/xla"],
    ["backends"],
    ["data", "runtime"],
    ["aggregators", "ranks"],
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
LINUX = re.compile(
    r"<(linux/\w+|sys/(epoll|eventfd|inotify|prctl|sendfile|signalfd|syscall|sysinfo))\.h>"
    r'|"/(proc|sys)/'
    r"|\b(MADV_\w+|O_TMPFILE|RTLD_DEEPBIND|_SC_(AV)?PHYS_PAGES)\b"
    r"|\b(fallocate|getrandom|memfd_create|prctl|pthread_\w+_np|renameat2|sched_[gs]etaffinity"
    r"|syscall|sysinfo)\("
)

# In the library's folder. cmake/install.cmake reads it too.
PUBLIC_LIST = "public_headers.txt"
# A source in learning/ that includes one of these is a built-in algorithm, unless it implements it.
ALGORITHM_HEADERS = {"learning/algorithms.h", "learning/baselines.h"}
# It is about the sources, and not about their use.
PAGE_OF_INTERNALS = "architecture.md"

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


def lines_of(file: Path) -> Iterator[tuple[int, str]]:
    return enumerate(file.read_text(encoding="utf-8", errors="replace").splitlines(), start=1)


def find_faults(root: Path) -> Iterator[str]:
    """Gives a message per fault under `root`. Files directly in `root` may include anything."""
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        if folder.name not in ROW_OF:
            yield f"{folder}: the folder is in no row; add it to tools/check_layers.py"
            continue
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            layer = layer_of(file.relative_to(root).parts)
            for number, line in lines_of(file):
                include = INCLUDE.match(line)
                if include and (fault := fault_in_include(layer, include[1])):
                    yield f"{file}:{number}: includes {include[1]}: {fault}"
                if layer != "base" and (linux := LINUX.search(line.partition("//")[0])):
                    yield f"{file}:{number}: {linux[0]} is Linux's own; put it behind base/system.h"


def own_includes(file: Path) -> dict[str, int]:
    """The library's headers that a file includes, each with its line."""
    return {
        include[1].removeprefix("hansa/"): number
        for number, line in lines_of(file)
        if (include := INCLUDE.match(line)) and include[1].startswith("hansa/")
    }


def built_in_algorithms(root: Path) -> list[Path]:
    return [
        file
        for file in sorted(root.glob("learning/**/*.cc"))
        if own_includes(file).keys() & (ALGORITHM_HEADERS - {f"learning/{file.stem}.h"})
    ]


def shown_headers(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each place where the docs or the examples name a header, and the headers that it may mean."""
    headers = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.h"))
    project = root / ".." / ".."
    for pattern in ("README.md", "docs/*.md", "examples/**/*.cc"):
        for page in sorted(set(project.glob(pattern)) - {project / "docs" / PAGE_OF_INTERNALS}):
            for number, line in lines_of(page):
                for name in re.findall(r"[\w/]+\.h\b", line):
                    meant = [one for one in headers if f"/src/hansa/{one}".endswith(f"/{name}")]
                    if meant:
                        yield f"{page.relative_to(project)}:{number}", meant


def find_public_faults(root: Path) -> Iterator[str]:
    """Gives a message per use of a header that the list lacks, with all that it would need."""
    listing = root / PUBLIC_LIST
    public = {line: number for number, line in lines_of(listing) if line and line[0] != "#"}

    def remedy(header: str) -> str:
        needed = [header]
        for one in needed:
            if (root / one).is_file():
                needed += sorted(own_includes(root / one).keys() - {*public, *needed})
        return f"add {', '.join(needed)} to {listing}"

    for header, number in public.items():
        if not (root / header).is_file():
            yield f"{listing}:{number}: there is no {header}; remove or rename this line"
    algorithms = built_in_algorithms(root)
    for file in [root / header for header in public if (root / header).is_file()] + algorithms:
        for header, number in own_includes(file).items():
            if header not in public:
                yield (
                    f"{file}:{number}: includes {header}, which is not public; "
                    f"do without it, or {remedy(header)}"
                )
    for file in algorithms:
        for number, line in lines_of(file):
            if "internal::" in line:
                yield f"{file}:{number}: a built-in algorithm may use nothing that is internal"
    for place, meant in shown_headers(root):
        if not public.keys() & meant:
            yield f"{place}: shows {meant[0]}, which is not public; {remedy(meant[0])}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the library's folder, src/hansa")
    root = parser.parse_args().root
    faults = [*find_faults(root), *find_public_faults(root)]
    print("\n".join(faults) or "The layers are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
