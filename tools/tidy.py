"""Runs clang-tidy on the sources that differ from a base commit, or on all of them.

A source that was clean is not read again until it, one of its headers, its flags or the checks
change. Removing build/tidy/ forgets that.
"""

import argparse
import functools
import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build")
DATABASE = BUILD / "tidy" / "compile_commands.json"
CLEAN = BUILD / "tidy" / "clean"
CHECKS = Path(".clang-tidy")
INCLUDE_FOLDERS = (Path("src"), Path("python"), Path(), BUILD / "generated")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">].*', re.MULTILINE)
PRECOMPILED_HEADER = re.compile(r" -include \S*cmake_pch\.hxx")


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], encoding="utf-8")


def is_ancestor(older: str, newer: str) -> bool:
    command = ["git", "merge-base", "--is-ancestor", older, newer]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def newest(commits: Sequence[str]) -> str | None:
    """The latest of those commits that are in HEAD's history."""
    found = None
    for commit in commits:
        if not is_ancestor(commit, "HEAD"):
            print(f"clang-tidy: {commit} is not in the history of HEAD, and so is no base")
        elif found is None or is_ancestor(found, commit):
            found = commit
    return found


def compile_commands() -> dict[Path, str]:
    """Each source's commands, less GCC's precompiled headers. Also writes them to `DATABASE`."""
    text = PRECOMPILED_HEADER.sub("", (BUILD / "compile_commands.json").read_text(encoding="utf-8"))
    DATABASE.parent.mkdir(exist_ok=True)
    DATABASE.write_text(text, encoding="utf-8")
    commands: dict[Path, str] = {}
    for entry in json.loads(text):
        file = Path(entry["file"]).resolve()
        # The Python module also compiles nanobind's own sources.
        if file.is_relative_to(Path.cwd()) and not file.is_relative_to(BUILD.resolve()):
            source = file.relative_to(Path.cwd())
            commands[source] = commands.get(source, "") + entry["command"]
    return commands


def changed_files(base: str) -> set[Path]:
    """Leaves out C++ that has only moved, or in which only the #include lines differ."""

    def listed(command: str, *arguments: str) -> set[Path]:
        return {Path(name) for name in git(command, "-z", *arguments).split("\0") if name}

    def differing(kinds: str) -> set[Path]:
        return listed("diff", "--name-only", "--no-renames", f"--diff-filter={kinds}", base, "--")

    def is_cxx(path: Path) -> bool:
        return path.suffix in (".cc", ".h")

    def body(text: str) -> tuple[str, ...]:
        return tuple(line for line in INCLUDE.sub("", text).splitlines() if line)

    before = {body(git("show", f"{base}:{path}")) for path in filter(is_cxx, differing("DM"))}
    return {
        path
        for path in differing("d") | listed("ls-files", "--others", "--exclude-standard")
        if not is_cxx(path) or body(path.read_text(encoding="utf-8")) not in before
    }


@functools.cache
def included_by(file: Path) -> list[Path]:
    names = INCLUDE.findall(file.read_text(encoding="utf-8"))
    places = (folder / name for name in names for folder in (file.parent, *INCLUDE_FOLDERS))
    return [place for place in places if place.is_file()]


def headers_of(source: Path) -> set[Path]:
    """The project's headers that `source` includes, directly or not."""
    found: set[Path] = set()
    pending = [source]
    while pending:
        new = set(included_by(pending.pop())) - found
        found |= new
        pending += new
    return found


def select(sources: list[Path], changed: set[Path]) -> list[Path]:
    """The changed sources, and enough others that each changed header is read once."""
    if CHECKS in changed:
        return sources
    unread = {path for path in changed if path.suffix == ".h"}
    selected = []
    for source in sorted(sources, key=lambda source: source not in changed):
        headers = headers_of(source)
        if source in changed or headers & unread:
            selected.append(source)
            unread -= headers
    return selected


def tidy_command(source: Path) -> list[str]:
    # The compile commands are GCC's, so Clang may not know every flag.
    command = ["clang-tidy-14", "--quiet", "-p", str(DATABASE.parent), str(source)]
    command += ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Qunused-arguments"]
    # The fuzzers are not in the database, and the flags guessed for them may be another library's.
    return command + [f"--extra-arg={flag}" for flag in (f"-I{Path.cwd()}/src", f"-I{Path.cwd()}")]


def clean_mark(source: Path, flags: str) -> Path:
    """The file that exists if `source` was found clean as it is now."""
    digest = hashlib.sha256(repr((tidy_command(source), flags)).encode())
    for file in (CHECKS, source, *sorted(headers_of(source))):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return CLEAN / digest.hexdigest()


def is_clean(source: Path, flags: str) -> bool:
    mark = clean_mark(source, flags)
    result = subprocess.run(tidy_command(source), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"clang-tidy: {source}\n{result.stdout}{result.stderr}", flush=True)
    # A file that was saved meanwhile may have been read in either form.
    elif mark == clean_mark(source, flags):
        CLEAN.mkdir(exist_ok=True)
        mark.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--base",
        default="",
        help="a commit, or several of which the newest counts; without one, read every source",
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path, help="read only these sources")
    options = parser.parse_args()

    commands = compile_commands()
    sources = options.files or sorted(commands)
    if not options.files and (base := newest(options.base.split())):
        sources = select(sources, changed_files(base))
    flags = {source: commands.get(source, "") for source in sources}
    unread = [source for source in sources if not clean_mark(source, flags[source]).exists()]
    known = len(sources) - len(unread)
    print(f"clang-tidy: reading {len(unread)} sources; {known} more are known clean", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(is_clean, unread, map(flags.__getitem__, unread))).count(False)
    print(f"clang-tidy: findings in {failures} sources")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
