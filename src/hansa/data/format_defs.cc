#include "hansa/data/format_defs.h"

#include <algorithm>

namespace hansa::data::internal {

const std::vector<FormatDef>& format_defs() {
  static const std::vector<FormatDef> defs = {
      HANSA_DECLARED(FormatDef, idx),        HANSA_DECLARED(FormatDef, csv),
      HANSA_DECLARED(FormatDef, npz),        HANSA_DECLARED(FormatDef, leaf),
      HANSA_DECLARED(FormatDef, tff_sqlite), HANSA_DECLARED(FormatDef, tff_hdf5),
      HANSA_DECLARED(FormatDef, tfrecord),   HANSA_DECLARED(FormatDef, cifar),
      HANSA_DECLARED(FormatDef, text),
  };
  return defs;
}

const FormatDef& def_of(Format format) {
  const auto found = std::ranges::find(format_defs(), format, &FormatDef::format);
  HANSA_CHECK(found != format_defs().end());
  return *found;
}

}  // namespace hansa::data::internal
