#include "hansa/data/idx_folder.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {

FormatDef idx_def() {
  return {.format = Format::kIdx,
          .declaration = {"idx", "A folder"},
          .read =
              [](const Source& source, const ReadOptions& options) {
                const Splits splits = read_idx_folder(source.path, options.with_test);
                return RawData{.train = {splits.train}, .test = {splits.test}};
              },
          .own_test = "Yes",
          .columns = FormatDef::Columns::kNone,
          .takes_test_path = false};
}

}  // namespace hansa::data::internal
