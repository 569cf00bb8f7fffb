import tempfile
import unittest
from pathlib import Path

from tools.check_docs import faults

FILES = {
    "README.md": "",
    "docs/other.md": "# Other\n\n## The `hansa run` command, again\n\n```sh\n# A comment\n```\n",
    "src/hansa/graph/op.h": "",
    "examples/one.toml": "",
}


def found(text):
    with tempfile.TemporaryDirectory() as root:
        for name, content in (FILES | {"docs/page.md": text}).items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(content)
        return [fault.removeprefix("docs/page.md:") for fault in faults(Path(root))]


class CheckDocsTest(unittest.TestCase):
    def test_what_exists_passes(self):
        page = """# Top
        [a](other.md#the-hansa-run-command-again), [b](../examples/one.toml), [c](#top)
        `graph/op.h`, src/hansa/graph/. And `examples/*.toml`, #include "hansa/graph/op.h"
        """
        self.assertEqual(found(page), [])

    def test_a_users_files_and_code_are_not_judged(self):
        page = "`out/run/model.pb`, `f[0](x)`, [a](https://example.org/a.h)\n```\ng[1](y)\n```"
        self.assertEqual(found(page), [])

    def test_a_broken_link_is_named_with_its_line(self):
        self.assertEqual(
            found('```\n```\n[a](gone.md)\n[b](other.md#a-comment)\n<img src="gone.png">'),
            [
                "3: the link gone.md leads to no file",
                "4: the link other.md#a-comment leads to no heading",
                "5: the link gone.png leads to no file",
            ],
        )

    def test_a_stale_path_is_named_in_prose_and_in_code(self):
        self.assertEqual(
            found("See `ops/op.h`.\n```sh\nhansa train examples/two.toml\n```\nIn tests/gone/."),
            [
                "1: there is no ops/op.h",
                "3: there is no examples/two.toml",
                "5: there is no tests/gone/",
            ],
        )
