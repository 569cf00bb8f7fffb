// Internal. A site's side of one attempt at a round: it runs the client stages on its own examples.
#pragma once

#include <functional>
#include <map>

#include "hansa/base/threads.h"
#include "hansa/data/table.h"
#include "hansa/runtime/routine_runner.h"
#include "hansa/sites/manifest.h"
#include "hansa/sites/protocol.pb.h"
#include "hansa/sites/site_states.h"

namespace hansa::sites {

class SiteCall {
 public:
  /// Gives the program's only input, from the site's own client. `key` is for its random numbers.
  using OwnInput = std::function<Value(uint64_t key)>;

  /// `task` is that of the first client stage. Throws a `ValueError` if its inputs are not those of
  /// the program, unless that `has_own_input`.
  SiteCall(std::shared_ptr<const internal::LoadedProgram> program, const wire::Task& task,
           std::string site, const std::filesystem::path& folder, bool has_own_input = false);

  /// Whether `task` is a later stage of this attempt.
  bool goes_on_with(const wire::Task& task) const;

  /// From now on it trains on a sample, with replacement, of its examples, and draws random numbers
  /// that nobody else can know. Each call makes another.
  void resample();
  bool is_resampled() const { return secret_.has_value(); }
  bool has_lost_state() const { return has_lost_state_; }

  /// Gives the tensors of the manifest's parcels. It may be run again, until `commit`.
  std::vector<Tensor> run(size_t stage, const Manifest& manifest,
                          const std::vector<Tensor>& broadcast, const data::Examples& examples,
                          ThreadPool& pool, const OwnInput& own_input = {});
  /// Whether the last run made this boolean, and made it true.
  bool has_raised(compiler::ValueId flag) const;
  /// Keeps what the last run made for later stages, and saves the client state once it is whole.
  void commit();

 private:
  Value client_input(size_t index, data::Examples examples);

  const std::shared_ptr<const internal::LoadedProgram> program_;
  const wire::Task task_;
  const std::string site_;
  const SiteStates states_;
  /// Empty once the state is saved.
  compiler::ValueIds state_ids_;
  std::optional<uint64_t> secret_;
  bool has_lost_state_ = false;
  size_t last_stage_ = 0;
  std::map<compiler::ValueId, Tensor> kept_;
  std::map<compiler::ValueId, Tensor> just_made_;
};

}  // namespace hansa::sites
