// Internal. An algorithm or an aggregator that was written in Python, as `train.program` names it.
//
// The file is one of TFF's serialized computations: a struct of `version`, of `traced_for` with a
// pair of strings for each entry, of `process` with a learning process's four computations and any
// `initial_client_state`, of `aggregations` with `initialize` and `next` for each, and last of any
// `own_weights` and `changes_weights`. It names its assets, which are in a file beside it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/learning/processes.h"
#include "hansa/run/identity.h"

namespace hansa::program {

struct TracedProgram {
  /// The settings that have become part of it.
  Identity traced_for;
  std::optional<learning::LearningProcess> process;
  /// As in `algorithm::Built`.
  std::optional<Computation> own_weights;
  /// Whether a round may change the server's weights.
  bool changes_weights = true;
  /// Without a process: what the aggregator made of each type that it was given.
  std::vector<AggregationProcess> aggregations;
};

std::string serialize_program(const TracedProgram& program);
/// Those that its bytes name, by hash.
std::map<std::string, Tensor> assets_of(const TracedProgram& program);
/// Its assets are beside `file` or, without one, among those that the process holds. Throws a
/// `ValueError` if the bytes are damaged, newer or something else, or if an asset is not there.
TracedProgram parse_program(std::string_view bytes, const std::filesystem::path& file = {});

}  // namespace hansa::program
