#include <new>

#include "cli/printers/describe.h"
#include "hansa/formats/value_format.h"
#include "hansa/types/type_parser.h"
#include "tests/fuzz/fuzzer.h"

namespace {

// Reading a sequence runs its pipeline, which may rightly ask for a tensor of gigabytes. Loading
// may not, so only the reading meets a small machine, and libFuzzer's limit still guards the rest.
bool is_reading = false;
constexpr size_t kLargestWhileReading = size_t{1} << 26;

bool is_readable(const hansa::Value& value) {
  is_reading = true;
  bool read = false;
  try {
    read = hansa::unless_refused([&] { return hansa::cli::describe(value); }).has_value();
  } catch (const std::bad_alloc&) {
    read = false;
  }
  is_reading = false;
  return read;
}

}  // namespace

// Tensors are allocated by this. The sanitizer's own `delete` matches the form that it calls.
void* operator new(size_t bytes, std::align_val_t alignment) {
  if (is_reading && bytes > kLargestWhileReading) throw std::bad_alloc();
  void* const block = operator new(bytes, alignment, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void hansa::fuzz(std::string_view input) {
  const ReadOptions options = options_for(Encoding::kBinary);
  static const Type other = parse_type("<a={int32}@CLIENTS,b={<y=int32[?],x=str>*}@CLIENTS>");
  unless_refused([&] { return deserialize_value(input, other, options); });
  const auto type = unless_refused([&] { return deserialize_value_type(input, options); });
  if (!type) return;
  const auto value = unless_refused([&] { return deserialize_value(input, *type, options); });
  // A sequence may be endless, so only its first elements are read.
  if (!value || !is_readable(*value)) return;
  if (type->contains(Type::Kind::kSequence)) return;
  const auto bytes = unless_refused([&] { return serialize_value(*value, *type); });
  if (bytes) HANSA_CHECK(serialize_value(deserialize_value(*bytes, *type), *type) == *bytes);
}
