#include <cstring>

#include "hansa/data/readers/npy.h"
#include "hansa/data/readers/tf_example.h"
#include "tests/fuzz/fuzzer.h"

/// The input is tried as a `tf.train.Example`, and as an array in NumPy's format.
void hansa::fuzz(std::string_view input) {
  const std::string_view records[] = {input, input, input.substr(0, input.size() / 2)};
  const auto twice = unless_refused([&] {
    return data::internal::parse_examples({records, 2}, {}, "");
  });
  for (size_t index = 0; twice && index < (*twice)->columns().size(); ++index) {
    const Tensor& values = (*twice)->columns()[index].values;
    HANSA_CHECK(identical(values.row(0), values.row(1)));
  }
  unless_refused([&] { return data::internal::parse_examples(records, {}, ""); });

  std::string_view rest = input;
  const auto array = unless_refused([&] {
    return data::internal::read_npy(input.size(), [&](void* to, size_t count) {
      if (count > rest.size()) throw ValueError("it is cut off");
      if (count > 0) std::memcpy(to, rest.data(), count);
      rest.remove_prefix(count);
    });
  });
  if (array) HANSA_CHECK(rest.empty());
}
