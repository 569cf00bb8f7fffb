// Internal. Writes one StableHLO function for a group of clients.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "hansa/backends/xla/hlo/dims.h"
#include "hansa/tensor/tensor.h"

namespace hansa::xla {

class Builder;

/// An array as one client sees it. A stacked one differs between clients, and so has a further
/// first axis in the program, which `dims` leaves out. Padding holds any value, NaN included.
struct Val {
  Builder* builder = nullptr;
  int id = -1;
  DType dtype = DType::kInvalid;
  Dims dims;
  bool stacked = false;

  bool is_valid() const { return builder != nullptr; }
  int rank() const { return static_cast<int>(dims.size()); }
};
using Vals = std::vector<Val>;

class Builder {
 public:
  explicit Builder(int64_t clients = 1) : clients_(clients) {}
  Builder(const Builder&) = delete;

  Val constant(const Tensor& value);
  /// `value` is converted to the dtype.
  Val full(DType dtype, const Dims& dims, double value);
  Val scalar(DType dtype, double value) { return full(dtype, {}, value); }
  /// Each element's index along `axis`.
  Val iota(DType dtype, const Dims& dims, int64_t axis);
  /// The items that count, as a scalar.
  Val size(Dim dim, DType dtype = DType::kInt32);

  /// Repeats `step` while `goes_on` gives true. Clients may stop at different times. The state
  /// keeps its dtypes and dims. Both functions may use any earlier value, and may be called several
  /// times.
  Vals loop(Vals state, const std::function<Val(const Vals&)>& goes_on,
            const std::function<Vals(const Vals&)>& step);
  /// `step` also gets the number of steps so far, as an int32. `count` is an integer scalar.
  Vals repeat(const Val& count, Vals state,
              const std::function<Vals(const Val& index, const Vals&)>& step);

  // The rest is for the primitives and the tracer, and not for the lowering of an op.

  int64_t clients() const { return clients_; }
  Val parameter(DType dtype, Dims dims, bool stacked);
  /// An axis with room for `bound` items, of which the integer scalar `count` are there.
  Dim padded(const Val& count, int64_t bound);
  /// What each variable lacks at most, and does lack, as an int32.
  const std::vector<std::pair<int64_t, Val>>& variables() const { return variables_; }

  /// Writes the statements of a region, given its arguments, and gives what it returns.
  using Region = std::function<Vals(const Vals&)>;
  /// The text of a region. Only the types of `arguments` matter.
  std::string region(const Vals& arguments, const Region& body);
  /// One op, on the arrays as they are in the program. Only the types of `results` matter.
  Vals emit(std::string_view op, const Vals& operands, Vals results, std::string_view attrs = {},
            std::string_view regions = {});

  /// A point to return to, if what follows cannot be lowered.
  struct Mark {
    size_t text;
    int64_t bytes;
  };
  Mark mark() const { return {text_.size(), client_bytes_}; }
  void rewind(Mark mark);

  /// Adds to a rough measure of the memory that each further client takes.
  void count_memory(const Val& value);
  int64_t client_bytes() const { return client_bytes_; }
  int64_t statements() const { return next_id_; }

  /// The module, whose `main` takes the parameters in order.
  std::string finish(const Vals& results) const;

 private:
  Val fresh(Val like);
  std::string type_of(const Val& value) const;
  std::string types_of(const Vals& values) const;
  std::string declare(const Vals& values) const;

  int64_t clients_;
  int next_id_ = 0;
  int64_t client_bytes_ = 0;
  Vals parameters_;
  std::vector<std::pair<int64_t, Val>> variables_;
  /// They stand first, so that every region sees them.
  std::string constants_;
  std::unordered_map<std::string, Val> known_constants_;
  std::string text_;
};

}  // namespace hansa::xla
