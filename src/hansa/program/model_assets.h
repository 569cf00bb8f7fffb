// Internal. How a model file holds each asset once, however many of its computations read it.
#pragma once

#include <string>
#include <string_view>

#include "hansa/formats/asset.h"
#include "hansa/language/computation.h"

namespace hansa::program {

/// Those of one file, as it is written or read.
class ModelAssets {
 public:
  /// Its bytes, with references to the assets, which are noted.
  std::string write(const Computation& part);
  /// Appends the list of those. If they take more than `most_inner_bytes`, it does not have their
  /// elements, and they are added to `apart`.
  void add_list(std::string& bytes, int64_t most_inner_bytes, Assets& apart) const;

  /// Removes the list from `left`, and gives those whose elements it does not have.
  AssetSpecs take_list(std::string_view& left);
  void add(const Assets& apart) { assets_.insert(apart.begin(), apart.end()); }
  /// The inverse of `write`.
  Computation read(std::string_view bytes) const;

 private:
  Assets assets_;
};

Computation computation_of(const Tensor& tensor);
/// The inverse. Throws a `ValueError` for any other computation.
Tensor tensor_of(const Computation& computation);

}  // namespace hansa::program
