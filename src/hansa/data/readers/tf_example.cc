#include "hansa/data/readers/tf_example.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

/// Walks a message's fields in place. A generated parser would allocate a map for every example.
class Wire {
 public:
  enum Type { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  explicit Wire(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 70; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    fail();
  }

  /// Moves to the next field. Its `content` is the bytes of its value, without any length.
  bool next() {
    if (is_done()) return false;
    const uint64_t tag = varint();
    number = tag >> 3;
    type = static_cast<int>(tag & 7);
    if (type == kVarint) {
      const std::string_view start = rest_;
      varint();
      content = start.substr(0, start.size() - rest_.size());
    } else if (type == kBytes || type == kFixed32 || type == kFixed64) {
      content = take(type == kBytes ? varint() : type == kFixed32 ? 4 : 8);
    } else {
      fail();
    }
    return true;
  }

  /// The content of a field that holds a message or bytes.
  std::string_view bytes() const {
    if (type != kBytes) fail();
    return content;
  }

  [[noreturn]] static void fail() {
    throw ValueError("it is damaged, or is not a tf.train.Example");
  }

  uint64_t number = 0;
  int type = kVarint;
  std::string_view content;

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

/// The values of one feature. The kinds are numbered as the fields of `tf.train.Feature` are.
struct Values {
  enum Kind { kNone, kStrings, kFloats, kIntegers } kind = kNone;
  std::vector<std::string_view> strings;
  std::vector<float> floats;
  std::vector<int64_t> integers;

  int64_t size() const { return std::ssize(strings) + std::ssize(floats) + std::ssize(integers); }

  void read(std::string_view feature) {
    kind = kNone;
    strings.clear();
    floats.clear();
    integers.clear();
    for (Wire list(feature); list.next();) {
      if (list.number < kStrings || list.number > kIntegers) continue;
      if (kind != kNone && list.number != kind) Wire::fail();
      kind = static_cast<Kind>(list.number);
      for (Wire item(list.bytes()); item.next();) {
        if (item.number == 1) add(item);
      }
    }
  }

  /// Numbers come one to a field, or packed into one.
  void add(const Wire& item) {
    if (kind == kStrings) {
      strings.push_back(item.bytes());
    } else if (kind == kFloats) {
      const std::string_view bytes = item.type == Wire::kFixed32 ? item.content : item.bytes();
      if (bytes.size() % sizeof(float) != 0) Wire::fail();
      if (bytes.empty()) return;
      floats.resize(floats.size() + bytes.size() / sizeof(float));
      std::memcpy(&floats[floats.size() - bytes.size() / sizeof(float)], bytes.data(),
                  bytes.size());
    } else {
      for (Wire packed(item.type == Wire::kVarint ? item.content : item.bytes());
           !packed.is_done();) {
        integers.push_back(static_cast<int64_t>(packed.varint()));
      }
    }
  }

  std::string describe() const {
    constexpr const char* kNames[] = {"values", "strings", "floats", "integers"};
    return fmt::format("{} {}", size(), kNames[kind]);
  }
};

/// Each feature's message, by name.
using Features = std::map<std::string_view, std::string_view>;

Features features_of(std::string_view record) {
  Features features;
  for (Wire example(record); example.next();) {
    if (example.number == 2)
      throw ValueError("it is a SequenceExample; expected a tf.train.Example");
    if (example.number != 1) Wire::fail();
    for (Wire entry(example.bytes()); entry.next();) {
      std::string_view parts[2];
      for (Wire part(entry.bytes()); part.next();) {
        if (part.number == 1 || part.number == 2) parts[part.number - 1] = part.bytes();
      }
      features[parts[0]] = parts[1];
      if (std::ssize(features) > limits::kColumns) {
        throw LimitError("it has more than the limit of {} features", limits::kColumns);
      }
    }
  }
  return features;
}

struct Slot {
  Column column;
  Values::Kind kind;
  int64_t size;
  std::string expected;
};

Slot make_slot(std::string_view name, const Values& values, int64_t rows, const Features& all) {
  if (values.size() == 0) {
    throw ValueError("the feature '{}' has no values; list the `features` without it", name);
  }
  DType dtype = values.kind == Values::kStrings  ? DType::kString
                : values.kind == Values::kFloats ? DType::kFloat32
                                                 : DType::kInt64;
  Shape shape = values.size() == 1 ? Shape{rows} : Shape{rows, values.size()};
  if (name == "pixels" && dtype == DType::kFloat32 && values.size() == 28 * 28) {
    shape = {rows, 28, 28};
  } else if (name == "image" && dtype == DType::kInt64 && values.size() == 32 * 32 * 3) {
    shape = {rows, 32, 32, 3};
    dtype = DType::kUInt8;
  } else if (name == "label" && dtype == DType::kInt64 && all.contains("pixels")) {
    dtype = DType::kInt32;
  }
  return {{std::string(name), Tensor(dtype, shape)}, values.kind, values.size(), values.describe()};
}

template <typename T>
void store_integers(const Values& values, T* to, std::string_view name) {
  for (const int64_t value : values.integers) {
    if (!std::in_range<T>(value)) {
      throw ValueError("the feature '{}' is {}, which cannot hold {}", name, kDTypeOf<T>, value);
    }
    *to++ = static_cast<T>(value);
  }
}

void store(const Values& values, Slot& slot, int64_t row) {
  Tensor& to = slot.column.values;
  const std::string& name = slot.column.name;
  const int64_t start = row * slot.size;
  // A lone float or string that is absent is a missing value.
  if (values.size() == 0 && slot.size == 1 && slot.kind != Values::kIntegers) {
    if (slot.kind == Values::kFloats) {
      to.mutable_data<float>()[start] = std::numeric_limits<float>::quiet_NaN();
    }
  } else if (values.kind != slot.kind || values.size() != slot.size) {
    throw ValueError(
        "the feature '{}' has {}, but the first example's has {}; if its length varies, list the "
        "`features` without it",
        name, values.describe(), slot.expected);
  } else if (slot.kind == Values::kStrings) {
    std::copy(values.strings.begin(), values.strings.end(), to.mutable_data<std::string>() + start);
  } else if (slot.kind == Values::kFloats) {
    std::copy(values.floats.begin(), values.floats.end(), to.mutable_data<float>() + start);
  } else if (to.dtype() == DType::kUInt8) {
    store_integers(values, to.mutable_data<uint8_t>() + start, name);
  } else if (to.dtype() == DType::kInt32) {
    store_integers(values, to.mutable_data<int32_t>() + start, name);
  } else {
    store_integers(values, to.mutable_data<int64_t>() + start, name);
  }
}

}  // namespace

TablePtr parse_examples(std::span<const std::string_view> records, const Roles& roles,
                        const std::string& origin) {
  if (records.empty()) return nullptr;
  uint64_t bytes = 0;
  for (const std::string_view record : records) bytes += record.size();
  std::vector<Slot> slots;
  Values values;
  int64_t row = 0;
  with_context(
      [&] { return fmt::format("example {}", row); },
      [&] {
        const Features first = features_of(records.front());
        uint64_t cells = 0;
        for (const auto& [name, feature] : first) {
          if (!is_wanted(name, roles)) continue;
          values.read(feature);
          // One wide example before many empty ones must not be taken for a huge table.
          cells += values.size() * records.size();
          check_expansion(bytes, cells * sizeof(int64_t));
          slots.push_back(make_slot(name, values, std::ssize(records), first));
        }
        if (slots.empty()) throw ValueError("it has none of the features that are wanted");
        for (; row < std::ssize(records); ++row) {
          Features features = features_of(records[row]);
          for (Slot& slot : slots) {
            const auto found = features.extract(slot.column.name);
            values.read(found ? found.mapped() : std::string_view());
            store(values, slot, row);
          }
          if (roles.features.empty() && !features.empty()) {
            throw ValueError(
                "it has the feature {}, which the first example lacks; list the `features`",
                quote(features.begin()->first));
          }
        }
      });
  std::vector<Column> columns;
  for (Slot& slot : slots) {
    slot.column.origin = origin;
    columns.push_back(std::move(slot.column));
  }
  return std::make_shared<const Table>(std::move(columns));
}

}  // namespace hansa::data::internal
