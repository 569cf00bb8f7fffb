#include "hansa/sites/switchboard.h"

#include <charconv>
#include <chrono>

#include "hansa/base/interrupt.h"

namespace hansa::sites {
namespace {

using namespace std::chrono_literals;
using grpc::Status;
using grpc::StatusCode;

Status lost() { return {StatusCode::UNAVAILABLE, "the link was lost"}; }

std::string header(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

/// The newest that both speak.
uint32_t version_with(const grpc::ServerContext& context) {
  const std::string text = header(context, kVersionHeader);
  uint32_t version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  return std::min(version, kProtocolVersion);
}

}  // namespace

Switchboard::Switchboard(const rpc::Address& address, const std::optional<rpc::Identity>& identity,
                         std::set<std::string> names, Log log)
    : names_(std::move(names)),
      log_(std::move(log)),
      service_([this](grpc::ServerContext& context, CoordinatorEnd& end) {
        return attend(context, end);
      }) {
  grpc::ServerBuilder builder;
  builder.RegisterService(&service_);
  // Up to here, the coordinator learns why a message is refused. Past it, only the site does.
  builder.SetMaxReceiveMessageSize(static_cast<int>(16 * kPieceBytes));
  // A small message could otherwise unpack to a huge one.
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * kPingMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kPingMilliseconds / 2);
  listener_ = rpc::listen(builder, address, identity);
}

Switchboard::~Switchboard() { close({StatusCode::UNAVAILABLE, "the coordinator has stopped"}); }

void Switchboard::finish() { close(Status::OK); }

void Switchboard::close(const Status& status) {
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    closed_ = status;
    for (const auto& [site, link] : links_) hang_up(*link, status);
  }
  listener_.server->Shutdown(std::chrono::system_clock::now() + 5s);
}

std::map<std::string, LinkPtr> Switchboard::present() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, LinkPtr> open = links_;
  std::erase_if(open, [](const auto& entry) { return entry.second->end_.has_value(); });
  return open;
}

void Switchboard::hang_up(Link& link, const Status& status) {
  if (link.end_) return;
  link.end_ = status;
  // Only this wakes a thread that reads or writes. The site then does not get the status.
  if (link.job_) link.context_.TryCancel();
  changed_.notify_all();
}

Failures Switchboard::converse(std::span<const LinkPtr> links, double seconds, const Talk& talk) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  std::unique_lock lock(mutex_);
  std::vector<uint8_t> succeeded(links.size());
  for (size_t index = 0; index < links.size(); ++index) {
    links[index]->refusal_.reset();
    if (links[index]->end_) continue;
    links[index]->job_ = [&, index](const Stream& stream) {
      talk(index, stream);
      succeeded[index] = 1;
    };
  }
  changed_.notify_all();

  const auto is_busy = [](const LinkPtr& link) { return link->job_ != nullptr; };
  const auto cut_off = [&](const std::string& reason) {
    for (const LinkPtr& link : links) {
      if (is_busy(link)) hang_up(*link, {StatusCode::CANCELLED, reason});
    }
  };
  // The jobs use the caller's stack, so they must end before anything is thrown.
  std::exception_ptr stop;
  while (std::ranges::any_of(links, is_busy)) {
    changed_.wait_for(lock, Interruption::kPeriod);
    if (std::chrono::steady_clock::now() > deadline)
      cut_off(fmt::format("it missed the deadline of {:g} seconds", seconds));
    try {
      check_interruption();
    } catch (...) {
      stop = std::current_exception();
      cut_off("the coordinator is stopping");
    }
  }
  if (stop) std::rethrow_exception(stop);

  Failures failures;
  for (size_t index = 0; index < links.size(); ++index) {
    const Link& link = *links[index];
    if (succeeded[index] != 0) continue;
    failures[link.site_] =
        link.refusal_ ? *link.refusal_ : Failure{link.end_.value().error_message()};
  }
  return failures;
}

Status Switchboard::admit(const grpc::ServerContext& context, const std::string& site,
                          const std::string& certified) const {
  if (version_with(context) < kOldestProtocolVersion) {
    return {StatusCode::FAILED_PRECONDITION,
            fmt::format("it speaks version '{}' of the protocol, and the coordinator version {}",
                        printable(header(context, kVersionHeader)), kProtocolVersion)};
  }
  if (site != certified) {
    return {StatusCode::PERMISSION_DENIED,
            fmt::format("its certificate is that of '{}'", printable(certified))};
  }
  if (!names_.contains(site))
    return {StatusCode::PERMISSION_DENIED, "it is not among the coordinator's sites.names"};
  return Status::OK;
}

void Switchboard::do_job(Link& link, const Stream& stream, std::unique_lock<std::mutex>& lock) {
  std::optional<Failure> refusal;
  std::optional<Status> end;
  lock.unlock();
  try {
    link.job_(stream);
  } catch (const Refused& refused) {
    refusal = {"it declined: " + printable(refused.refusal.reason()), refused.refusal.kind()};
  } catch (const LinkLost&) {
    end = lost();
  } catch (const std::exception& error) {
    end = Status(StatusCode::INVALID_ARGUMENT, printable(error.what()));
  }
  lock.lock();
  link.job_ = nullptr;
  link.refusal_ = refusal;
  if (!link.end_) link.end_ = end;
  changed_.notify_all();
}

Status Switchboard::attend(grpc::ServerContext& context, CoordinatorEnd& end) {
  const std::string site = header(context, kNameHeader);
  const std::optional<rpc::Certificate> certificate = rpc::peer_certificate(context);
  if (Status verdict = admit(context, site, certificate ? certificate->name() : site);
      !verdict.ok()) {
    log_(fmt::format("Refused the site '{}': {}", printable(site), verdict.error_message()));
    return verdict;
  }
  const Stream stream(end, kMostBytesFromSite);
  try {
    wire::ToSite welcome;
    welcome.mutable_welcome()->set_version(version_with(context));
    stream.send(welcome);
  } catch (const LinkLost&) {
    return lost();
  }

  const auto link = std::make_shared<Link>(site, certificate, version_with(context), context);
  std::unique_lock lock(mutex_);
  if (closed_) return *closed_;
  // The old link may be one that was cut without a word.
  if (const LinkPtr old = std::exchange(links_[site], link))
    hang_up(*old, {StatusCode::ALREADY_EXISTS, "it has joined again, over another link"});
  log_(fmt::format("{} joined", site));
  while (!link->end_ || link->job_) {
    if (link->job_) {
      do_job(*link, stream, lock);
    } else if (context.IsCancelled()) {
      link->end_ = lost();
      log_(fmt::format("{} left", site));
    } else {
      changed_.wait_for(lock, 100ms);
    }
  }
  if (const auto entry = links_.find(site); entry != links_.end() && entry->second == link)
    links_.erase(entry);
  return *link->end_;
}

}  // namespace hansa::sites
