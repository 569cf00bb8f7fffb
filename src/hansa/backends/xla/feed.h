// Internal. How one argument of many clients gets to the device, a group of clients at a time.
#pragma once

#include "hansa/backends/xla/session.h"
#include "hansa/backends/xla/tracing/tracer.h"
#include "hansa/compiler/accelerator.h"

namespace hansa::xla {

using compiler::Column;

/// The clients that step together: `count` from `first`, and copies of the first up to `size`.
struct Group {
  size_t first;
  size_t count;
  int64_t size;
  /// If not, its results leave the device, to make room for the next group.
  bool is_only;

  bool has(int64_t place) const { return static_cast<size_t>(place) < count; }
  size_t operator[](int64_t place) const { return first + (has(place) ? place : 0); }
};

/// One parameter of a program.
struct Packed {
  Tensor tensor;
  /// If so, and the group has several clients, its first axis is theirs.
  bool per_client = false;
};

/// The most batches and rows that an argument has needed room for. They only grow, and change no
/// result, so few programs serve all cohorts.
struct Capacity {
  int64_t batches = 0;
  int64_t rows = 0;
};

class Feed {
 public:
  virtual ~Feed() = default;

  /// With the specs of what it packs, all that the program depends on.
  virtual std::string form() const = 0;
  /// For a function that takes no padding. False if there is none, or it is needed.
  virtual bool drop_padding() { return false; }
  /// The most that a client adds to the parameters that are not stacked.
  virtual int64_t sent_bytes() const { return 0; }
  virtual std::vector<Packed> pack(const Group& group, Capacity& capacity) const = 0;
  /// `parameters` stand for what it packed. `axes` has the padded first axes of earlier arguments.
  virtual Traced declare(const Vals& parameters, std::map<size_t, Dim>& axes) const = 0;
};
using Feeds = std::vector<std::unique_ptr<Feed>>;

/// The arguments in `constants` become part of the program. The feeds refer to the columns. Throws
/// `Unlowerable` if the clients' values differ too much to be stacked.
Feeds make_feeds(Session& session, std::span<const Column> arguments,
                 const std::set<size_t>& constants, size_t clients);
std::unique_ptr<Feed> feed_datasets(Session& session, const Column& datasets, size_t clients);

/// One number for each place of the group.
template <typename T, typename Of>
Packed pack_numbers(const Group& group, const Of& of) {
  Tensor numbers(kDTypeOf<T>, group.size == 1 ? Shape() : Shape{group.size});
  for (int64_t place = 0; place < group.size; ++place)
    numbers.mutable_data<T>()[place] = static_cast<T>(of(place));
  return {numbers, true};
}

/// One client's part of a stacked result. It stays on the device until it is read, and the parts
/// of a group are stacked again without a copy.
Tensor row_of(const Tensor& stack, int64_t place);

}  // namespace hansa::xla
