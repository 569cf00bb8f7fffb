// Internal. What a site has given away, kept across restarts.
//
// The file has a line with its version, and then these, each of which is on disk before any of its
// result is sent:
//
//   masked HASH    for each piece of work, sum and update that was masked (see repeats.h)
//   noised NUMBER  for each noised result, with its multiplier, if that is known
//   unnoised       once, for all results that had no noise
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace hansa::sites {

/// The results that a site has sent, as far as noise goes.
struct Spending {
  /// A result, which has a multiplier if it is noised.
  void add(std::optional<double> multiplier);
  /// Of the noised results, between any two sets of examples that the site could have. Their
  /// clipped updates may lie twice the clip apart.
  double epsilon(double delta) const;
  /// Epsilon in words, with what it leaves out.
  std::string describe(double delta) const;

  int64_t noised = 0;
  /// Those of them whose multiplier is not on record.
  int64_t unknown = 0;
  /// The sum over the others of one over the multiplier squared.
  double precision = 0;
  bool has_unnoised = false;
};

class Ledger {
 public:
  /// Makes the file in the site's folder, if there is none, and brings one of version 1 up to date.
  /// Throws a `ValueError` if it is damaged.
  explicit Ledger(const std::filesystem::path& folder);

  bool has_masked(const std::string& hash) const { return masked_.contains(hash); }
  const Spending& spending() const { return spending_; }

  /// One result. If it throws, nothing has changed.
  void record(const std::vector<std::string>& masked, std::optional<double> multiplier);

 private:
  bool read_line(const std::string& line);

  std::filesystem::path file_;
  std::set<std::string> masked_;
  Spending spending_;
};

}  // namespace hansa::sites
