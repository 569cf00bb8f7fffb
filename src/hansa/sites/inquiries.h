// Internal. Finds out which sites have approved the program, and keeps asking those that have not.
#pragma once

#include <chrono>

#include "hansa/sites/attempt.h"

namespace hansa::sites {

class Inquiries {
 public:
  /// It refers to `switchboard`. A site has `deadline` seconds to answer.
  Inquiries(Switchboard& switchboard, double deadline, Log log)
      : switchboard_(switchboard), deadline_(deadline), log_(std::move(log)) {}

  /// The sites that are present and do not await an approval. It asks all alike, whoever is in the
  /// cohort.
  std::map<std::string, LinkPtr> willing(const Offer& offer);
  /// Whether `willing` last found the site present, but without an approval.
  bool awaits(const std::string& site) const { return awaited_.contains(site); }
  /// For a site that has withdrawn its approval.
  void await(const std::string& site) { awaited_.insert(site); }

 private:
  Switchboard& switchboard_;
  const double deadline_;
  const Log log_;
  std::map<std::string, LinkPtr> asked_;
  std::set<std::string> awaited_;
  std::chrono::steady_clock::time_point next_time_;
};

}  // namespace hansa::sites
