// Internal. What crosses the network in one client stage. The coordinator and each site work it out
// for themselves, from the same program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/compiler/stages.h"

namespace hansa::sites {

/// The field of a program's parameter and result that stays at the site from round to round.
inline constexpr const char* kClientState = "client_state";

struct Protection {
  bool masked = false;
  bool noised = false;

  bool any() const { return masked || noised; }
};

/// One tensor that a site sends.
struct Parcel {
  /// Its place among the results of the stage's client routine.
  size_t result = 0;
  TensorSpec spec;
  /// Null for a value of the program's result that tells of this site alone.
  const compiler::Aggregation* aggregation = nullptr;
  /// The aggregation's output at the same place or, without one, the value itself.
  compiler::ValueId destination = 0;
  /// Its place among the aggregation's inputs.
  size_t leaf = 0;
  /// For a modular sum, a value that is broadcast.
  std::optional<compiler::ValueId> modulus;
};

struct Manifest {
  /// The server's values that a site is sent, in order.
  compiler::ValueIds broadcast;
  std::vector<Parcel> parcels;
  /// The values that would tell of one site, and that a protected task therefore does not send.
  compiler::ValueIds withheld;
  /// A hash of the above.
  std::string layout;
};

/// It refers to `program`. Throws a `ValueError` if the stage moves anything but tensors of numbers
/// or booleans, or if `protection` would not cover all that it sends.
Manifest make_manifest(const compiler::StagedProgram& program, size_t stage, Protection protection);

/// All that the stage sends if it is not protected, whether or not it may be so.
std::vector<Parcel> list_parcels(const compiler::StagedProgram& program, size_t stage);

/// Whether it is a sum or a mean, which masks and noise can cover.
bool is_sum(Intrinsic intrinsic);

/// The leaves of the result's `kClientState`, if it has one.
compiler::ValueIds client_state_ids(const compiler::StagedProgram& program);

}  // namespace hansa::sites
