// Internal. The client state that a site keeps from round to round, as SCAFFOLD's or local tensors.
//
// A site cannot know whether the coordinator will count an attempt. So it saves each new state
// under the attempt's id, and the next task says which one to go on from.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::sites {

class SiteStates {
 public:
  /// Those of one run, in the site's folder.
  SiteStates(const std::filesystem::path& folder, const std::string& run);

  /// The state that `attempt` made, or nothing if it is zero or there is none. Drops the states
  /// that no checkpoint of the coordinator can ask for again.
  std::optional<std::vector<Tensor>> go_on_from(uint64_t attempt) const;
  void save(uint64_t round, uint64_t attempt, const std::vector<Tensor>& leaves) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace hansa::sites
