// Internal. A quick look at an experiment's data: whether it has changed, and how labels are
// spread.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hansa/data/federation.h"

namespace hansa::program {

struct Fingerprint {
  /// A digest of the number of clients, their batch type, and the ids and examples of a fixed
  /// sample: up to 5,000 clients or 64 MiB. It is empty if there are no clients.
  std::string text;
  /// Whether the sample has every example that this process can read.
  bool is_whole = true;
};

Fingerprint fingerprint(const data::ClientDataPtr& clients);

struct LabelSurvey {
  struct Client {
    std::string id;
    int64_t examples = 0;
    /// One for each of `labels`.
    std::vector<int64_t> counts;
  };

  int64_t population = 0;
  /// The most frequent classes and one name for the rest or, for regression, ranges of the target.
  std::vector<std::string> labels;
  /// A fixed sample of up to 200 training clients; none if the labels are several numbers or
  /// fields.
  std::vector<Client> clients;
};

LabelSurvey survey_labels(const data::Federation& data);

}  // namespace hansa::program
