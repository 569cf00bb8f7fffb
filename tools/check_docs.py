"""Checks that the docs' relative links, their anchors, and the source paths in them exist."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"`[^`]+`")
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)
LINK = re.compile(r'\]\(([^)\s]+)\)|\b(?:src|href)="([^"]+)"')
PATH = re.compile(r"(?<![\w./$<>{}*:-])[\w.*-]+/[\w./*-]*")
# The docs also name a source from the library's folder, the package's, or the include path.
SOURCE_ROOTS = (".", "src", "src/hansa", "python", "python/hansa")
SOURCE_FOLDER = re.compile(
    r"(\.ci|benchmarks|cli|cmake|docs|examples|make|python|src|tests|tools)/"
)
SOURCE_SUFFIXES = (".cc", ".h", ".mk", ".proto", ".py")


def blank(match: re.Match[str]) -> str:
    """Keeps the lines' numbers."""
    return "\n" * match.group().count("\n")


def anchors(page: Path) -> set[str]:
    headings = HEADING.findall(FENCED.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def fault_in_link(page: Path, link: str) -> str | None:
    if re.match(r"[a-z]+:", link):
        return None
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not target.exists():
        return f"the link {link} leads to no file"
    if anchor and target.suffix == ".md" and anchor not in anchors(target):
        return f"the link {link} leads to no heading"
    return None


def fault_in_path(root: Path, path: str) -> str | None:
    """Judges only what looks like the project's own, since examples name a user's files too."""
    if not SOURCE_FOLDER.match(path) and not path.endswith(SOURCE_SUFFIXES):
        return None
    if any(any((root / folder).glob(path.rstrip("/"))) for folder in SOURCE_ROOTS):
        return None
    return f"there is no {path}"


def faults_in_page(root: Path, page: Path) -> Iterator[tuple[int, str]]:
    text = page.read_text(encoding="utf-8")
    prose = CODE.sub(blank, FENCED.sub(blank, text))
    for number, line in enumerate(prose.split("\n"), 1):
        for link in LINK.findall(line):
            if fault := fault_in_link(page, "".join(link)):
                yield number, fault
    for number, line in enumerate(text.split("\n"), 1):
        for path in PATH.findall(LINK.sub("", line)):
            if fault := fault_in_path(root, path.rstrip(".")):
                yield number, fault


def faults(root: Path) -> list[str]:
    """Leaves out the changelog, which names what is gone."""
    return [
        f"{page.relative_to(root)}:{number}: {fault}"
        for page in (root / "README.md", *sorted((root / "docs").rglob("*.md")))
        for number, fault in sorted(faults_in_page(root, page))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(), help="the project's folder")
    found = faults(parser.parse_args().root)
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
