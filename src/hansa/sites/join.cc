#include "hansa/sites/join.h"

#include <thread>

#include "hansa/base/file.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/rpc/transport.h"
#include "hansa/sites/ledger.h"
#include "hansa/sites/site.h"

namespace hansa::sites {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using grpc::StatusCode;

grpc::ChannelArguments channel_arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(static_cast<int>(kMostBytesToSite));
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2 * kPingMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // It would keep what was sent, to send it again.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return arguments;
}

/// Whether trying again would only give the same answer.
bool is_final(const grpc::Status& status) {
  const StatusCode code = status.error_code();
  return code == StatusCode::PERMISSION_DENIED || code == StatusCode::FAILED_PRECONDITION ||
         code == StatusCode::ALREADY_EXISTS;
}

std::string describe(const grpc::Status& status) {
  std::string message = printable(status.error_message());
  switch (status.error_code()) {
    case StatusCode::CANCELLED:
      return "the coordinator hung up, as it does when a site misses its deadline";
    case StatusCode::INVALID_ARGUMENT:
    case StatusCode::RESOURCE_EXHAUSTED:
      return "a message was refused: " + message;
    default:
      return message;
  }
}

class Member {
 public:
  Member(const rpc::Address& address, const program::Setting& top, int threads,
         const Console& console)
      : address_(address),
        log_(console.log),
        settings_(read_site_settings(top)),
        identity_(settings_.certs
                      ? std::optional(rpc::Identity(*settings_.certs, rpc::Role::kClient))
                      : std::nullopt),
        name_(identity_ ? identity_->name() : *settings_.name),
        lock_(settings_.folder),
        audit_(settings_.folder),
        site_(settings_, identity_, audit_, runner_setup(top, threads), console) {
    rpc::check_site_name(name_);
    audit_.check_is_own();
    // The runner would find these faults too, but only once there is a task.
    const Ledger ledger(settings_.folder);
    if (identity_) rpc::read_pins(*settings_.certs);
    if (ledger.spending().noised > 0)
      log_("So far, the site has spent " + ledger.spending().describe(settings_.policy.delta));
  }

  void run() {
    Clock::time_point last_link = Clock::now();
    std::string last_fault;
    for (Clock::duration pause = 100ms;; pause = std::min<Clock::duration>(2 * pause, 10s)) {
      is_welcome_ = false;
      const grpc::Status status = attend();
      if (status.ok()) break;
      std::string fault = describe(status);
      if (is_welcome_) {
        audit_.record("left", {{"reason", fault}});
        last_link = Clock::now();
        pause = 100ms;
      }
      if (is_final(status))
        throw ValueError("the coordinator turned the site '{}' away: {}", name_, fault);
      if (!is_welcome_) fault = diagnose(status).value_or(fault);
      if (is_welcome_ || std::exchange(last_fault, fault) != fault) {
        log_(fmt::format("{} {}, and will try again: {}",
                         is_welcome_ ? "Lost the link to" : "Cannot reach", address_, fault));
      }
      if (Clock::now() - last_link > std::chrono::duration<double>(settings_.patience)) {
        throw ExecutionError("there has been no link to {} for the {:g} seconds of `patience`",
                             address_, settings_.patience);
      }
      std::this_thread::sleep_for(pause);
    }
    audit_.record("finished", {});
    log_("The run is finished");
  }

 private:
  wire::RunnerSetup runner_setup(const program::Setting& top, int threads) const {
    wire::RunnerSetup setup;
    setup.set_settings(program::to_toml(top.resolved()));
    setup.set_name(name_);
    setup.set_threads(threads);
    return setup;
  }

  /// Why a server that answers will not do. Until the site has once been welcome, that is a mistake
  /// in its setup, and is thrown.
  std::optional<std::string> diagnose(const grpc::Status& status) const {
    std::optional<std::string> fault =
        status.error_code() == StatusCode::UNIMPLEMENTED
            ? fmt::format("the server at {} is not that of 'hansa serve'", address_)
            : rpc::find_refusal(address_, identity_);
    if (fault && !was_welcome_) throw ValueError("{}", *fault);
    return fault;
  }

  void be_welcomed(Inbox& inbox) {
    const wire::ToSite first = inbox.next();
    expect(first, wire::ToSite::kWelcome);
    if (first.welcome().version() < kOldestProtocolVersion ||
        first.welcome().version() > kProtocolVersion) {
      throw ExecutionError("the coordinator speaks version {} of the protocol, and this site {}",
                           first.welcome().version(), kProtocolVersion);
    }
    is_welcome_ = was_welcome_ = true;
    audit_.record(
        "joined",
        {{"coordinator", to_string(address_)}, {"site", name_}, {"tls", identity_.has_value()}});
    log_(fmt::format("Joined {} as {}", address_, name_));
  }

  /// One link, from dialling to its end.
  grpc::Status attend() {
    const std::shared_ptr<grpc::Channel> channel =
        rpc::dial(address_, identity_, channel_arguments());
    grpc::ClientContext context;
    context.AddMetadata(kVersionHeader, std::to_string(kProtocolVersion));
    context.AddMetadata(kNameHeader, name_);
    const std::unique_ptr<SiteEnd> end = open_stream(*channel, context);
    const Stream stream(*end, kMostBytesToSite);
    std::optional<grpc::Status> breach;
    {
      Inbox inbox(stream);
      try {
        be_welcomed(inbox);
        site_.work(stream, inbox);
      } catch (const LinkLost&) {
        // The status says why.
      } catch (const ValueError& error) {
        breach = grpc::Status(StatusCode::INVALID_ARGUMENT, error.what());
        context.TryCancel();
      } catch (...) {
        context.TryCancel();
        throw;
      }
    }
    // The status comes after all messages.
    for (grpc::ByteBuffer unread; end->Read(&unread);) unread.Clear();
    return breach.value_or(end->Finish());
  }

  const rpc::Address address_;
  const Log log_;
  const SiteSettings settings_;
  const std::optional<rpc::Identity> identity_;
  const std::string name_;
  const FolderLock lock_;
  const AuditLog audit_;
  Site site_;
  /// On this link, and on any.
  bool is_welcome_ = false;
  bool was_welcome_ = false;
};

}  // namespace

void join_run(const rpc::Address& address, const program::Setting& top, int threads,
              const Console& console) {
  // An experiment, which has `rounds`, gets a refusal of its own.
  if (!top.find("rounds") && !top.find("data") && !top.find("client_socket")) {
    top.fail(
        "a site needs examples; add a table [data], or run a client of your own with "
        "hansa.join(client=...)");
  }
  Member(address, top, threads, console).run();
}

}  // namespace hansa::sites
