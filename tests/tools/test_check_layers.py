import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def check(name, *lines):
    """Runs the check on a library of one file, and gives its exit code and output."""
    with tempfile.TemporaryDirectory() as root:
        file = Path(root, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(lines))
        command = [sys.executable, "-m", "tools.check_layers", root]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return result.returncode, result.stdout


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
