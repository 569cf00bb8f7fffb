#include "hansa/sites/site.h"

#include "hansa/sites/digest.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/sum_terms.h"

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

ToSite fetch_program(const std::string& hash, const Stream& stream, Inbox& inbox) {
  FromSite request;
  request.mutable_program_wanted();
  stream.send(request);
  ToSite message = inbox.next();
  expect(message, ToSite::kProgram);
  const wire::Program& program = message.program();
  if (program_hash(program.computation(), program.encoding()) != hash)
    throw Declined{"the program does not have the hash that the coordinator gave"};
  return message;
}

Declined unapproved(const std::string& hash) {
  return {.reason = "the site has not approved the program " + hash,
          .kind = wire::Refusal::UNAPPROVED};
}

void send_refusal(const Declined& declined, const Stream& stream) {
  FromSite answer;
  answer.mutable_refusal()->set_reason(printable(declined.reason));
  answer.mutable_refusal()->set_kind(declined.kind);
  stream.send(answer);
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
      check_task();
      if (!site_.vet(task_.program(), stream_, inbox_)) {
        send_refusal(unapproved(task_.program()), stream_);
        return inbox_.next();
      }
      accept();
      ToSite next = inbox_.next();
      if (!next.has_task() && !next.has_inquiry()) {
        pass_tensors(std::move(next));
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
    site_.console_.log(fmt::format("Round {}: {}", task_.round(), text));
  }

  void check_task() const {
    // These become parts of paths.
    if (!is_hex(task_.run(), kRunDigits) || !is_hex(task_.program(), kHashDigits) ||
        task_.attempt() == 0) {
      throw ValueError("a task is malformed");
    }
  }

  void accept() {
    if (protection_of(task_).masked && !site_.identity_)
      throw Declined{"a secure sum needs certificates, and the site has none"};
    runner_.allow(site_.settings_.policy.seconds);
    runner_.send(message_);
    FromRunner answer = runner_.receive();
    if (answer.message().has_program_wanted()) {
      program_ = fetch_program(task_.program(), stream_, inbox_);
      runner_.send(*program_);
      answer = runner_.receive();
      while (answer.message().has_assets_wanted()) answer = fetch_assets(answer.message());
      site_.folder_.keep_accepted(task_.program(), program_->program());
      program_.reset();
      record("loaded", {{"ops", list_of(answer.ops())}, {"columns", list_of(answer.columns())}});
      site_.console_.log("Accepted the program " + task_.program());
    }
    stream_.send(answer.message());
  }

  /// Gives the runner's next message.
  FromRunner fetch_assets(const FromSite& request) {
    log("fetching frozen tensors of the model");
    stream_.send(request);
    const int64_t bytes = pass_tensors(inbox_.next());
    FromRunner answer = runner_.receive();
    record("fetched", {{"assets", list_of(request.assets_wanted().hashes())}, {"bytes", bytes}});
    return answer;
  }

  /// Gives the bytes of their elements.
  int64_t pass_tensors(ToSite message) {
    int64_t bytes = 0;
    // The coordinator listens again only once it has sent them all.
    std::optional<Declined> declined;
    for (;; message = inbox_.next()) {
      if (!message.has_end()) expect(message, ToSite::kPiece);
      bytes += std::ssize(message.piece().elements());
      try {
        if (!declined) runner_.send(message);
      } catch (const Declined& thrown) {
        declined = thrown;
      }
      if (message.has_end()) break;
    }
    if (declined) throw Declined(*declined);
    return bytes;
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
      terms.emplace_back("epsilon", ready_.epsilon());
      terms.emplace_back("delta", site_.settings_.policy.delta);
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
    log(fmt::format("ran on {} examples, and sent {} bytes{}{}{}", ready_.examples(), bytes,
                    task_.has_noise() ? ", noised" : "",
                    masks ? fmt::format(", masked for a sum of {} sites", task_.roster_size()) : "",
                    task_.has_noise() ? "; the site has now spent " + ready_.spending() : ""));
  }

  void decline(const Declined& declined) {
    runner_.stop();
    std::string more =
        declined.cause.empty() ? "" : fmt::format(" ({})", printable(declined.cause));
    if (program_) {
      const fs::path file = site_.folder_.keep_refused(task_.program(), program_->program());
      more += fmt::format("; the program is in {}", file.string());
    }
    record("refused", {{"reason", declined.reason}, {"cause", declined.cause}});
    log(fmt::format("declined: {}{}", printable(declined.reason), more));
    send_refusal(declined, stream_);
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
           const AuditLog& audit, const wire::RunnerSetup& setup, Console console)
    : settings_(settings),
      identity_(identity),
      audit_(audit),
      console_(std::move(console)),
      folder_(settings.folder),
      runner_(setup, [this] {
        // While a site computes, a coordinator has nothing to say but that the link has ended.
        if (!inbox_->has_news()) return;
        inbox_->next();
        throw ValueError("a message came while the site was computing");
      }) {}

bool Site::vet(const std::string& hash, const Stream& stream, Inbox& inbox) {
  const std::optional<Names>& listed = settings_.policy.programs;
  if (!listed || listed->contains(hash) || folder_.is_approved(hash)) {
    awaited_.clear();
    return true;
  }
  if (awaited_ == hash) return false;
  folder_.keep_refused(hash, fetch_program(hash, stream, inbox).program());
  audit_.record("refused",
                {{"program", hash}, {"reason", unapproved(hash).reason}, {"cause", std::string()}});
  console_.log(fmt::format(
      "The site declined a program that it has not approved, and waits. To see what it reads and "
      "sends, and approve it:\n  {}",
      console_.approve_command(hash)));
  awaited_ = hash;
  return false;
}

void Site::answer(const wire::Inquiry& inquiry, const Stream& stream, Inbox& inbox) {
  if (!is_hex(inquiry.program(), kHashDigits)) throw ValueError("an inquiry is malformed");
  try {
    if (!vet(inquiry.program(), stream, inbox)) throw unapproved(inquiry.program());
    FromSite yes;
    yes.mutable_accepted();
    stream.send(yes);
  } catch (const Declined& declined) {
    send_refusal(declined, stream);
  }
}

void Site::work(const Stream& stream, Inbox& inbox) {
  inbox_ = &inbox;
  try {
    for (ToSite message = inbox.next();;) {
      for (; message.has_inquiry(); message = inbox.next())
        answer(message.inquiry(), stream, inbox);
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
