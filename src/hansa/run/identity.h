// Internal. All that must stay the same for a run to go on.
#pragma once

#include <map>
#include <string>

namespace hansa::program {

/// The experiment's keys, such as `model.layers[1].units`, with their values as text, and digests
/// of what it reads.
using Identity = std::map<std::string, std::string>;

/// The entries for the digests of the data. The first two are of a sample of the clients, and so
/// are quick. The third covers the rest, and the encoding.
inline constexpr const char* kTrainingData = "the training data";
inline constexpr const char* kTestData = "the test data";
inline constexpr const char* kWholeData = "the data";
inline constexpr const char* kModelFile = "model.path";
inline constexpr const char* kProgramFile = "train.program";
inline constexpr const char* kInitialWeights = "model.initial_weights";

/// Whether it is that of a run that began with version 1 of run.json.
inline bool is_first_version(const Identity& identity) { return !identity.contains(kWholeData); }

/// A digest would let anyone test a guess at the data, so a private run shows this in its place.
inline constexpr const char* kHidden = "(hidden)";
Identity with_data_hidden(Identity identity);

/// Such as "train.batch_size was 8, and is now 10"; empty if they are the same in all that `before`
/// does not hide.
std::string describe_changes(const Identity& before, const Identity& now);

}  // namespace hansa::program
