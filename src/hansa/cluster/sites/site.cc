#include "hansa/cluster/sites/site.h"

#include "hansa/cluster/sites/digest.h"
#include "hansa/cluster/sites/pieces.h"
#include "hansa/cluster/sites/sum_terms.h"
#include "hansa/program/file.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;
using wire::FromRunner;
using wire::FromSite;
using wire::ToSite;

constexpr size_t kRunDigits = 32;

template <typename Texts>
std::vector<std::string> list_of(const Texts& texts) {
  return {texts.begin(), texts.end()};
}

/// For a check of the site's own, whose message the coordinator may see.
template <typename Check>
auto or_decline(const Check& check) {
  try {
    return check();
  } catch (const ValueError& error) {
    throw Declined{error.what()};
  }
}

void save_program(const fs::path& stem, const wire::Program& program) {
  program::make_folder(stem.parent_path());
  program::write_atomically(stem.string() + ".json", program.encoding());
  program::write_atomically(stem.string() + ".pb", program.computation());
}

}  // namespace

void Inbox::listen() {
  ahead_ = std::async(std::launch::async, [this] { return stream_.receive<ToSite>(); });
}

bool Inbox::has_news() const {
  return ahead_.valid() && ahead_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

ToSite Inbox::next() { return ahead_.valid() ? ahead_.get() : stream_.receive<ToSite>(); }

/// One task.
class Site::Job {
 public:
  Job(Site& site, const Stream& stream, Inbox& inbox, const ToSite& message)
      : site_(site),
        runner_(site.runner_),
        stream_(stream),
        inbox_(inbox),
        message_(message),
        task_(message.task()) {}

  /// Gives the coordinator's next message.
  ToSite run() {
    try {
      accept();
      ToSite next = inbox_.next();
      if (!next.has_task()) {
        pass_broadcast(std::move(next));
        compute();
        next = inbox_.next();
      }
      if (!next.has_collect()) {
        record("abandoned", {});
        log("the attempt was abandoned, and nothing was sent");
        return next;
      }
      deliver(next);
    } catch (const Declined& declined) {
      decline(declined);
    }
    return inbox_.next();
  }

 private:
  void record(const std::string& event, const AuditFields& more) const {
    AuditFields fields = {{"run", task_.run()},
                          {"round", static_cast<int64_t>(task_.round())},
                          {"attempt", fmt::format("{:016x}", task_.attempt())},
                          {"stage", int64_t{task_.stage()} + 1},
                          {"program", task_.program()}};
    fields.insert(fields.end(), more.begin(), more.end());
    site_.audit_.record(event, fields);
  }

  void log(const std::string& text) const {
    site_.log_(fmt::format("Round {}: {}", task_.round(), text));
  }

  void fetch_program() {
    FromSite request;
    request.mutable_program_wanted();
    stream_.send(request);
    ToSite message = inbox_.next();
    expect(message, ToSite::kProgram);
    const wire::Program& program = message.program();
    if (program_hash(program.computation(), program.encoding()) != task_.program())
      throw Declined{"the program does not have the hash that the task gave"};
    program_ = std::move(message);
  }

  void accept() {
    // These become parts of paths.
    if (!is_hex(task_.run(), kRunDigits) || !is_hex(task_.program(), kHashDigits) ||
        task_.attempt() == 0) {
      throw ValueError("a task is malformed");
    }
    if (protection_of(task_).masked && !site_.identity_)
      throw Declined{"a secure sum needs certificates, and the site has none"};
    runner_.allow(site_.settings_.policy.seconds);
    runner_.send(message_);
    FromRunner answer = runner_.receive();
    if (answer.message().has_program_wanted()) {
      fetch_program();
      or_decline([&] { site_.settings_.policy.check_approved(task_.program()); });
      runner_.send(*program_);
      answer = runner_.receive();
      save_program(site_.settings_.folder / "programs" / task_.program(), program_->program());
      program_.reset();
      record("loaded", {{"ops", list_of(answer.ops())}, {"columns", list_of(answer.columns())}});
      site_.log_("Accepted the program " + task_.program());
    }
    stream_.send(answer.message());
  }

  void pass_broadcast(ToSite message) {
    // The coordinator listens again only once it has sent them all.
    std::optional<Declined> declined;
    for (;; message = inbox_.next()) {
      if (!message.has_end()) expect(message, ToSite::kPiece);
      try {
        if (!declined) runner_.send(message);
      } catch (const Declined& thrown) {
        declined = thrown;
      }
      if (message.has_end()) break;
    }
    if (declined) throw Declined(*declined);
  }

  void compute() {
    inbox_.listen();
    ready_ = runner_.receive();
    FromSite answer = ready_.message();
    const bool is_resampled = answer.ready().resampled();
    record("ran", {{"examples", ready_.examples()},
                   {"resampled", is_resampled},
                   {"lost_state", ready_.lost_state()}});
    if (is_resampled) log("trained on a resample, so as not to repeat a masked update");
    if (ready_.lost_state()) log("the saved client state is gone, so it started afresh");
    if (protection_of(task_).masked) {
      // They are read each time, so that a new site can be pinned while this one runs.
      const rpc::Pins pins = rpc::read_pins(*site_.settings_.certs);
      or_decline([&] { key_.emplace(*site_.identity_, pins, sum_context(task_, ready_.work())); });
      *answer.mutable_ready()->mutable_offer() = to_wire(key_->offer());
    }
    stream_.send(answer);
  }

  void deliver(const ToSite& call) {
    std::optional<rpc::Masks> masks;
    if (key_) {
      std::vector<rpc::KeyOffer> offers;
      for (const wire::KeyOffer& offer : call.collect().offers())
        offers.push_back(from_wire(offer));
      masks = or_decline([&] { return key_->agree(offers); });
    }
    AuditFields terms = {{"tensors", list_of(ready_.sends())}};
    if (masks) terms.emplace_back("masked_with", list_of(task_.roster()));
    if (task_.has_noise()) {
      terms.emplace_back("clip_norm", task_.noise().clip_norm());
      terms.emplace_back("noise_multiplier", task_.noise().multiplier());
    }
    record("sending", terms);

    runner_.send(call);
    Digest digest("hansa sites 1: sent");
    int64_t bytes = 0;
    for (bool is_last = false; !is_last;) {
      FromRunner part = runner_.receive();
      is_last = part.message().has_end();
      if (!is_last) {
        wire::Piece& piece = *part.mutable_message()->mutable_piece();
        const rpc::Modulus modulus = part.has_modulus() ? part.modulus() : rpc::Modulus();
        if (masks) set_elements(piece, masks->apply(elements_of(piece), modulus));
        digest.add(piece.elements());
        bytes += std::ssize(piece.elements());
      }
      stream_.send(part.message());
    }
    record("sent", {{"bytes", bytes}, {"hash", digest.hex()}});
    log(fmt::format(
        "trained on {} examples, and sent {} bytes{}{}", ready_.examples(), bytes,
        task_.has_noise() ? ", noised" : "",
        masks ? fmt::format(", masked for a sum of {} sites", task_.roster_size()) : ""));
  }

  void decline(const Declined& declined) {
    runner_.stop();
    std::string more =
        declined.cause.empty() ? "" : fmt::format(" ({})", printable(declined.cause));
    if (program_) {
      const fs::path stem = site_.settings_.folder / "refused";
      save_program(stem, program_->program());
      more += fmt::format("; the program is in {}.pb", stem.string());
    }
    record("refused", {{"reason", declined.reason}, {"cause", declined.cause}});
    log(fmt::format("declined: {}{}", printable(declined.reason), more));
    FromSite answer;
    answer.mutable_refusal()->set_reason(printable(declined.reason));
    stream_.send(answer);
  }

  Site& site_;
  RunnerProcess& runner_;
  const Stream& stream_;
  Inbox& inbox_;
  const ToSite& message_;
  const wire::Task& task_;
  /// Set from when it has come until it is accepted.
  std::optional<ToSite> program_;
  FromRunner ready_;
  std::optional<rpc::MaskingKey> key_;
};

Site::Site(const SiteSettings& settings, const std::optional<rpc::Identity>& identity,
           const AuditLog& audit, const wire::RunnerSetup& setup, Log log)
    : settings_(settings),
      identity_(identity),
      audit_(audit),
      log_(std::move(log)),
      runner_(setup, [this] {
        // While a site computes, a coordinator has nothing to say but that the link has ended.
        if (!inbox_->has_news()) return;
        inbox_->next();
        throw ValueError("a message came while the site was computing");
      }) {}

void Site::work(const Stream& stream, Inbox& inbox) {
  inbox_ = &inbox;
  try {
    for (ToSite message = inbox.next();;) {
      expect(message, ToSite::kTask);
      message = Job(*this, stream, inbox, message).run();
    }
  } catch (...) {
    // It may be in the middle of a task.
    runner_.stop();
    throw;
  }
}

}  // namespace hansa::sites
