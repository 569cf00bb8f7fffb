// Internal. A population whose examples are at real sites, as its coordinator sees it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hansa/data/client_data.h"

namespace hansa::data::internal {

/// `cohort_batches` gives each of these clients a `RemoteBatches`.
class RemoteClients final : public ClientData {
 public:
  /// `fingerprint` stands for the examples when a run resumes.
  RemoteClients(std::vector<std::string> ids, Type batch_type, std::string fingerprint)
      : ids_(std::move(ids)), type_(std::move(batch_type)), fingerprint_(std::move(fingerprint)) {}

  size_t size() const override { return ids_.size(); }
  std::string id(size_t client) const override { return ids_.at(client); }
  const Type& batch_type() const override { return type_; }
  Examples load(size_t client) const override {
    throw ValueError("this needs the examples of '{}', which stay at that site", id(client));
  }

  /// How the fingerprints of such clients begin.
  static constexpr char kMark[] = "sites:";
  std::string fingerprint() const { return kMark + fingerprint_; }

 private:
  std::vector<std::string> ids_;
  Type type_;
  std::string fingerprint_;
};

/// What a site is to pass to its own `cohort_batches`.
class RemoteBatches final : public Dataset {
 public:
  explicit RemoteBatches(const Batching& batching) : batching_(batching) {}

  const Batching& batching() const { return batching_; }
  std::unique_ptr<Iterator> iterate() const override {
    throw ValueError("a site's batches can be read only at that site");
  }

 private:
  Batching batching_;
};

}  // namespace hansa::data::internal
