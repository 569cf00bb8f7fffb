import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def check_project(files, public=()):
    """Runs the check on files named from src/hansa, and gives its exit code and output."""
    with tempfile.TemporaryDirectory() as project:
        root = Path(project, "src/hansa")
        for name, text in {
            "public_headers.txt": "\n".join(["# A list.", *public]),
            **files,
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        command = [sys.executable, "-m", "tools.check_layers", root]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.returncode, result.stdout.replace(f"{root}/", "")


def check(name, *lines):
    """Likewise, on a library of one file."""
    return check_project({name: "\n".join(lines)})


class CheckLayersTest(unittest.TestCase):
    def assert_passes(self, name, *lines):
        self.assertEqual(check(name, *lines), (0, "The layers are in order.\n"))

    def assert_fails(self, message, name, *lines):
        code, output = check(name, *lines)
        self.assertEqual(code, 1)
        self.assertIn(message, output)

    def test_own_folder_rows_above_and_other_libraries_are_allowed(self):
        self.assert_passes(
            "graph/a.cc",
            '#include "hansa/graph/a.h"',
            '#include "hansa/types/type.h"',
            "#include <fmt/core.h>",
            '// #include "hansa/program/a.h"',
        )

    def test_a_row_below_is_refused_with_file_and_line(self):
        self.assert_fails("tensor/a.h:2", "tensor/a.h", "", '#include "hansa/graph/a.h"')

    def test_the_same_row_is_refused(self):
        self.assert_fails("ir is not in a row above graph", "graph/a.cc", "#include <hansa/ir/a.h>")

    def test_subfolders_are_read(self):
        self.assert_fails("ops/math/a.cc:1", "ops/math/a.cc", '#  include "hansa/engine/a.h"')

    def test_a_subfolder_may_have_a_row_of_its_own(self):
        self.assert_passes("tff/worker/a.cc", '#include "hansa/program/a.h"')
        self.assert_fails("tff/worker is not", "tff/a.cc", '#include "hansa/tff/worker/a.h"')

    def test_a_relative_path_is_refused(self):
        self.assert_fails("write the path", "base/a.cc", '#include "../graph/a.h"')

    def test_the_umbrella_header_includes_anything_and_no_folder_includes_it(self):
        self.assert_passes("hansa.h", '#include "hansa/program/a.h"')
        self.assert_fails("hansa.h is not in a row", "program/a.cc", '#include "hansa/hansa.h"')

    def test_an_unknown_folder_is_refused(self):
        self.assert_fails("in no row", "misc/a.cc")

    def test_protobuf_stays_in_its_folders(self):
        for line in ("#include <google/protobuf/message.h>", '#include "hansa/formats/a.pb.h"'):
            self.assert_passes("formats/a.cc", line)
            self.assert_passes("sites/a.cc", line)
            self.assert_fails("protobuf headers belong", "runtime/a.cc", line)

    def test_the_runtime_includes_nothing_of_the_ranks(self):
        self.assert_passes("ranks/a.cc", '#include "hansa/runtime/ranks.h"')
        self.assert_fails("ranks is not", "runtime/a.cc", '#include "hansa/ranks/post.h"')

    def test_what_is_linuxs_own_stays_in_base(self):
        for line in ("#include <sys/prctl.h>", 'open("/proc/self/exe");', "sysinfo(&machine);"):
            self.assert_passes("base/a.cc", line)
            self.assert_passes("run/a.cc", f"// {line}", "#include <sys/stat.h>")
            self.assert_fails("put it behind base/system.h", "run/a.cc", line)


class PublicHeadersTest(unittest.TestCase):
    def assert_needs(self, message, files, public, missing):
        """The check fails with that message, and passes once the list has what is `missing`."""
        self.assertEqual(check_project(files, public), (1, f"{message}\n"))
        self.assertEqual(check_project(files, public + missing)[0], 0)

    def test_a_public_header_includes_only_public_ones(self):
        files = {
            "types/a.h": '#include "hansa/types/b.h"',
            "types/b.h": '#include "hansa/base/c.h"\n#include "hansa/base/d.h"',
            "base/c.h": "",
            "base/d.h": "",
        }
        message = (
            "types/a.h:1: includes types/b.h, which is not public; "
            "do without it, or add types/b.h, base/d.h to public_headers.txt"
        )
        self.assert_needs(message, files, ["types/a.h", "base/c.h"], ["types/b.h", "base/d.h"])

    def test_an_algorithm_includes_only_public_headers_and_other_sources_any(self):
        source = '#include "hansa/learning/baselines.h"\n#include "hansa/base/a.h"'
        files = {
            "learning/fed_new.cc": source,
            "learning/baselines.cc": source,
            "learning/layers.cc": '#include "hansa/base/a.h"',
            "learning/baselines.h": "",
            "base/a.h": "",
        }
        message = (
            "learning/fed_new.cc:2: includes base/a.h, which is not public; "
            "do without it, or add base/a.h to public_headers.txt"
        )
        self.assert_needs(message, files, ["learning/baselines.h"], ["base/a.h"])

    def test_an_algorithm_uses_no_internal_name(self):
        source = '#include "hansa/learning/algorithms.h"\ninternal::help();'
        files = {"learning/fed_new.cc": source, "learning/algorithms.h": ""}
        code, output = check_project(files, ["learning/algorithms.h"])
        self.assertEqual(code, 1)
        self.assertIn("fed_new.cc:2: a built-in algorithm may use nothing", output)

    def test_a_header_that_the_docs_show_is_public(self):
        files = {
            "base/a.h": "",
            "base/extra.h": "",
            "../../docs/page.md": "See `a.h`, and <stdio.h>.",
            "../../docs/architecture.md": "`base/extra.h`",
        }
        message = (
            "docs/page.md:1: shows base/a.h, which is not public; "
            "add base/a.h to public_headers.txt"
        )
        self.assert_needs(message, files, [], ["base/a.h"])

    def test_a_listed_header_exists(self):
        code, output = check_project({}, ["base/gone.h"])
        self.assertEqual(code, 1)
        self.assertIn("public_headers.txt:2: there is no base/gone.h", output)
