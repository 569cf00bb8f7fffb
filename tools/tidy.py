"""Runs clang-tidy on the sources that differ from a base commit, or on all of them."""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.check_layers import INCLUDE

BUILD = Path("build")
DATABASE = BUILD / "tidy" / "compile_commands.json"
PRECOMPILED_HEADER = re.compile(r" -include \S*cmake_pch\.hxx")


def compiled_sources() -> list[Path]:
    """Also writes their commands to `DATABASE`, less GCC's precompiled headers."""
    text = (BUILD / "compile_commands.json").read_text(encoding="utf-8")
    DATABASE.parent.mkdir(exist_ok=True)
    DATABASE.write_text(PRECOMPILED_HEADER.sub("", text), encoding="utf-8")
    commands = json.loads(text)
    # The Python module also compiles nanobind's own sources.
    files = (Path(command["file"]).resolve() for command in commands)
    sources = {file.relative_to(Path.cwd()) for file in files if file.is_relative_to(Path.cwd())}
    return sorted(source for source in sources if not source.is_relative_to(BUILD))


def changed_files(base: str) -> set[Path]:
    def git(*arguments: str) -> list[str]:
        return subprocess.check_output(["git", *arguments], text=True).splitlines()

    names = git("diff", "--name-only", base, "--")
    names += git("ls-files", "--others", "--exclude-standard")
    return {Path(name) for name in names}


def headers_of(source: Path, root: Path) -> set[Path]:
    """The project's headers that `source` includes, directly or not."""
    found: set[Path] = set()
    pending = [source]
    while pending:
        for name in INCLUDE.findall((root / pending.pop()).read_text(encoding="utf-8")):
            for header in (Path("src", name), Path("python", name), Path(name)):
                if header not in found and (root / header).is_file():
                    found.add(header)
                    pending.append(header)
    return found


def select(sources: list[Path], changed: set[Path], root: Path) -> list[Path]:
    """The changed sources, and enough others that each changed header is read once."""
    if Path(".clang-tidy") in changed:
        return sources
    unread = {path for path in changed if path.suffix == ".h"}
    selected = []
    for source in sorted(sources, key=lambda source: source not in changed):
        headers = headers_of(source, root)
        if source in changed or headers & unread:
            selected.append(source)
            unread -= headers
    return selected


def is_clean(source: Path) -> bool:
    # The compile commands are GCC's, so Clang may not know every flag.
    command = ["clang-tidy-14", "--quiet", "-p", str(DATABASE.parent), str(source)]
    command += ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Qunused-arguments"]
    # The fuzzers are not in the database, and the flags guessed for them may be another library's.
    command += [f"--extra-arg={flag}" for flag in (f"-I{Path.cwd()}/src", f"-I{Path.cwd()}")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"clang-tidy: {source}\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="", help="a commit; without one, read every source")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path, help="read only these sources")
    options = parser.parse_args()

    sources = compiled_sources()
    if options.files:
        sources = options.files
    elif options.base:
        sources = select(sources, changed_files(options.base), Path.cwd())
    print(f"clang-tidy: reading {len(sources)} sources", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(is_clean, sources)).count(False)
    print(f"clang-tidy: findings in {failures} sources")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
