// Internal. A site's side of the conversation. It passes tasks to its runner and masks what comes
// back, a piece at a time, and keeps the audit log.
#pragma once

#include <future>

#include "hansa/rpc/masks.h"
#include "hansa/sites/audit_log.h"
#include "hansa/sites/log.h"
#include "hansa/sites/runner_process.h"
#include "hansa/sites/site_folder.h"
#include "hansa/sites/site_settings.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {

/// The coordinator's messages. It can listen for the next one while the site works, and so learns
/// of a lost link.
class Inbox {
 public:
  /// The stream must end before this does.
  explicit Inbox(const Stream& stream) : stream_(stream) {}

  void listen();
  /// Whether what it listened for has come, or never will.
  bool has_news() const;
  wire::ToSite next();

 private:
  const Stream& stream_;
  std::future<wire::ToSite> ahead_;
};

class Site {
 public:
  /// It refers to its first three arguments.
  Site(const SiteSettings& settings, const std::optional<rpc::Identity>& identity,
       const AuditLog& audit, const wire::RunnerSetup& setup, Console console);

  /// Does tasks until it throws: `LinkLost`, a `ValueError` if the coordinator breaks the protocol,
  /// or a `FileError` if the site cannot keep its records.
  [[noreturn]] void work(const Stream& stream, Inbox& inbox);

 private:
  class Job;

  /// Whether the program may run here. The first time that it may not, this fetches it, for `hansa
  /// approve`, and tells how to approve it.
  bool vet(const std::string& hash, const Stream& stream, Inbox& inbox);
  void answer(const wire::Inquiry& inquiry, const Stream& stream, Inbox& inbox);

  const SiteSettings& settings_;
  const std::optional<rpc::Identity>& identity_;
  const AuditLog& audit_;
  const Console console_;
  const SiteFolder folder_;
  /// The hash of the program that awaits an approval, if one does.
  std::string awaited_;
  /// Set during `work`.
  Inbox* inbox_ = nullptr;
  RunnerProcess runner_;
};

}  // namespace hansa::sites
