#include "hansa/data/readers/readers.h"
namespace hansa::data::internal {
FormatDef ramp_def() {
  return {.format = Format::kRamp,
          .declaration = {"ramp", "THROWAWAY", {declared::integer("rows", 40).within(1)}},
          .read = [](const Source& source, const ReadOptions&) {
            std::vector<float> x;
            std::vector<int32_t> y;
            for (int64_t i = 0; i < source.options.integer("rows"); ++i) {
              x.push_back(i % 2 ? 1.f : -1.f);
              y.push_back(i % 2);
            }
            return RawData{.train = {std::make_shared<const Table>(std::vector<Column>{
                               {"x", Tensor::vector(x)}, {"y", Tensor::vector(y)}})},
                           .test_fraction = 0.2};
          }};
}
}  // namespace hansa::data::internal
