// Stands between one site and its coordinator, with the certificates of both, and so sees their
// messages. A test can change them, or act at an exact point of a round.
#pragma once

#include <mutex>

#include "hansa/rpc/transport.h"
#include "hansa/sites/stream.h"
#include "hansa/tensor/tensor.h"

namespace hansa::sites {

/// Ends the links on both sides.
struct Cut {};

struct Hooks {
  /// These are given the latest task and a message, which they may change. They may throw `Cut`.
  std::function<void(const wire::Task&, wire::ToSite&)> down;
  std::function<void(const wire::Task&, wire::FromSite&)> up;
  /// After `up`, for what no message can be.
  std::function<void(const wire::FromSite&, std::string& bytes)> up_bytes;
};

/// What a site sent for one task. Each tensor is a vector.
struct Upload {
  wire::Task task;
  std::vector<Tensor> pieces;
};

class Tap {
 public:
  Tap(rpc::Address coordinator, const std::optional<rpc::Identity>& as_coordinator,
      std::optional<rpc::Identity> as_site, Hooks hooks);
  ~Tap();

  const rpc::Address& address() const { return listener_.address; }
  /// Those that were complete, before `up` saw them.
  std::vector<Upload> uploads() const;

 private:
  grpc::Status attend(grpc::ServerContext& context, CoordinatorEnd& end);
  void pass_answer(const wire::Task& task, const Stream& site, const Stream& coordinator);

  const rpc::Address coordinator_;
  const std::optional<rpc::Identity> as_site_;
  const Hooks hooks_;
  mutable std::mutex mutex_;
  std::vector<Upload> uploads_;
  StreamService service_;
  rpc::Listener listener_;
};

}  // namespace hansa::sites
