// Internal. The coordinator's server, and its links to the sites that have joined.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "hansa/rpc/transport.h"
#include "hansa/sites/log.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {

/// Why a conversation came to nothing.
struct Failure {
  std::string reason;
  wire::Refusal::Kind kind = wire::Refusal::OTHER;
};

/// One stream. A site that joins again has a new one.
class Link {
 public:
  Link(std::string site, std::optional<rpc::Certificate> certificate, uint32_t version,
       grpc::ServerContext& context)
      : site_(std::move(site)),
        certificate_(std::move(certificate)),
        version_(version),
        context_(context) {}

  const std::string& site() const { return site_; }
  /// Not set without TLS.
  const std::optional<rpc::Certificate>& certificate() const { return certificate_; }
  /// Of the protocol.
  uint32_t version() const { return version_; }

 private:
  friend class Switchboard;

  const std::string site_;
  const std::optional<rpc::Certificate> certificate_;
  const uint32_t version_;
  /// Valid until `end_` is set and `job_` is not.
  grpc::ServerContext& context_;
  /// Set until it is done.
  std::function<void(const Stream&)> job_;
  std::optional<Failure> refusal_;
  /// What the site is told when the stream ends.
  std::optional<grpc::Status> end_;
};
using LinkPtr = std::shared_ptr<Link>;

/// Thrown by a conversation that the site has declined. Its link stays open.
struct Refused {
  wire::Refusal refusal;
};

/// By site.
using Failures = std::map<std::string, Failure>;

class Switchboard {
 public:
  /// Listens, and admits the sites that have these names.
  Switchboard(const rpc::Address& address, const std::optional<rpc::Identity>& identity,
              std::set<std::string> names, Log log);
  /// Unless the run is finished, sites will try to join again.
  ~Switchboard();

  const rpc::Address& address() const { return listener_.address; }
  std::map<std::string, LinkPtr> present() const;

  /// Calls `talk` for all the links side by side, and waits. It ends the link of a site that takes
  /// more than `seconds`, or for which `talk` throws an error; such a site is told the message.
  using Talk = std::function<void(size_t index, const Stream& stream)>;
  Failures converse(std::span<const LinkPtr> links, double seconds, const Talk& talk);

  /// Tells the sites that the run is finished.
  void finish();

 private:
  grpc::Status attend(grpc::ServerContext& context, CoordinatorEnd& end);
  /// `certified` is the name in its certificate.
  grpc::Status admit(const grpc::ServerContext& context, const std::string& site,
                     const std::string& certified) const;
  void do_job(Link& link, const Stream& stream, std::unique_lock<std::mutex>& lock);
  /// With the mutex held.
  void hang_up(Link& link, const grpc::Status& status);
  void close(const grpc::Status& status);

  const std::set<std::string> names_;
  const Log log_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, LinkPtr> links_;
  std::optional<grpc::Status> closed_;
  StreamService service_;
  rpc::Listener listener_;
};

}  // namespace hansa::sites
