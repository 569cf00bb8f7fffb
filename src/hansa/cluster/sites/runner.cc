#include "hansa/cluster/sites/runner.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "hansa/cluster/sites/digest.h"
#include "hansa/cluster/sites/fixed_point.h"
#include "hansa/cluster/sites/ledger.h"
#include "hansa/cluster/sites/pieces.h"
#include "hansa/cluster/sites/runner_process.h"
#include "hansa/cluster/sites/site_call.h"
#include "hansa/cluster/sites/site_noise.h"
#include "hansa/cluster/sites/site_settings.h"
#include "hansa/cluster/sites/stream.h"
#include "hansa/cluster/sites/sum_terms.h"
#include "hansa/compiler/compile.h"
#include "hansa/formats/computation_format.h"
#include "hansa/program/settings_file.h"

namespace hansa::sites {
namespace {

using wire::FromRunner;
using wire::ToSite;
using Tensors = std::vector<Tensor>;

/// So many bytes beyond what the process has now.
void limit_memory(int64_t bytes) {
  // The sixth number is the pages of data and stack.
  std::ifstream counts("/proc/self/statm");
  int64_t pages = 0;
  for (int field = 0; field < 6; ++field) counts >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_max = std::min<rlim_t>(limit.rlim_max, pages * sysconf(_SC_PAGESIZE) + bytes);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_DATA, &limit) != 0) throw ExecutionError("cannot limit the memory");
}

/// For work whose errors may quote the data, or the site's paths. The coordinator is told only
/// `reason`.
template <typename Work>
auto in_private(const char* reason, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Declined{fmt::format("{}; the site's own log has the cause", reason), error.what()};
  }
}

bool is_constant(const Tensor& tensor) {
  const std::string_view bytes(static_cast<const char*>(tensor.raw()), tensor.bytes());
  return bytes.empty() || bytes.starts_with(bytes.substr(size_of(tensor.dtype())));
}

/// A stage's update is its tensors whose elements differ. Counts are bound to repeat, and so are
/// the zeros of an update that was not finite.
std::optional<std::string> update_digest(const Tensors& parcels) {
  std::optional<Digest> digest;
  for (const Tensor& parcel : parcels) {
    if (is_constant(parcel)) continue;
    if (!digest) digest.emplace("hansa sites 1: update");
    digest->add_tensor(parcel);
  }
  return digest ? std::optional(digest->hex()) : std::nullopt;
}

class Runner {
 public:
  Runner(const Pipe& pipe, const wire::RunnerSetup& setup, const SiteSettings& settings)
      : pipe_(pipe),
        site_(setup.name()),
        settings_(settings),
        ledger_(in_private("its ledger cannot be read", [&] { return Ledger(settings.folder); })),
        pool_(setup.threads() == 0 ? available_cores() : setup.threads()) {}

  [[noreturn]] void serve() {
    for (ToSite message = receive();;) {
      expect(message, ToSite::kTask);
      const wire::Task task = message.task();
      const Manifest manifest = accept(task);
      message = receive();
      if (message.has_task()) continue;
      Result result = compute(task, manifest, receive_broadcast(manifest, std::move(message)));
      message = receive();
      if (!message.has_collect()) continue;
      deliver(task, std::move(result));
      message = receive();
    }
  }

 private:
  struct Program {
    std::string hash;
    /// Whole, for the manifests.
    compiler::StagedProgram staged;
    std::shared_ptr<const internal::LoadedProgram> loaded;
    Names ops;
  };

  /// What is sent if the coordinator calls for it.
  struct Result {
    Tensors parcels;
    std::vector<rpc::Modulus> moduli;
    /// For the ledger.
    std::vector<std::string> masked;
  };

  ToSite receive() const {
    const std::optional<std::string> bytes = pipe_.receive();
    ToSite message;
    if (!bytes || !message.ParseFromString(*bytes)) throw LinkLost();
    return message;
  }

  void send(const FromRunner& message) const {
    if (!pipe_.send(message.SerializeAsString())) throw LinkLost();
  }

  void load_program(const std::string& hash) {
    call_.reset();
    program_.reset();
    FromRunner request;
    request.mutable_message()->mutable_program_wanted();
    send(request);
    const ToSite message = receive();
    expect(message, ToSite::kProgram);
    const wire::Program& given = message.program();
    if (data::Encoding encoding = data::parse_encoding(given.encoding()); encoding != encoding_) {
      encoding_ = std::move(encoding);
      examples_.reset();
    }
    Program program{hash, compiler::compile(deserialize_computation(given.computation()))};
    program.ops = client_ops(program.staged);
    settings_.policy.check_ops(program.ops);
    // The coordinator's own graphs are no business of this engine.
    compiler::StagedProgram own = program.staged;
    for (compiler::Stage& stage : own.stages) {
      stage.server = {};
      for (compiler::Aggregation& aggregation : stage.aggregations) aggregation.combine.reset();
    }
    EngineChooser engines({.kind = EngineKind::kNative});
    program.loaded = std::make_shared<const internal::LoadedProgram>(std::move(own), engines);
    program_ = std::move(program);
  }

  Manifest accept(const wire::Task& task) {
    settings_.policy.check_protection(task, ledger_.noised());
    if (!program_ || program_->hash != task.program()) load_program(task.program());
    Manifest manifest = make_manifest(program_->staged, task.stage(), protection_of(task));
    if (manifest.layout != task.layout()) {
      throw ValueError(
          "the site compiles the program to other stages; run the same version of Hansa at both");
    }
    if (!call_ || !call_->goes_on_with(task))
      call_.emplace(program_->loaded, task, site_, settings_.folder);
    if (!examples_) {
      examples_ = in_private("its data could not be read as the encoding says",
                             [&] { return read_examples(settings_.data, encoding_); });
    }

    FromRunner answer;
    answer.mutable_message()->mutable_accepted();
    for (const std::string& op : program_->ops) answer.add_ops(op);
    for (const data::Feature& feature : encoding_.features) answer.add_columns(feature.name);
    answer.add_columns(encoding_.label_column);
    send(answer);
    return manifest;
  }

  /// `message` is the first of it.
  Tensors receive_broadcast(const Manifest& manifest, ToSite message) const {
    const PieceSource next = [&] {
      expect(message, ToSite::kPiece);
      return std::move(*std::exchange(message, receive()).mutable_piece());
    };
    int64_t spare_bytes = settings_.policy.memory_bytes;
    Tensors values;
    for (const compiler::ValueId id : manifest.broadcast)
      values.push_back(receive_tensor(program_->staged.values[id].type.spec(), next, spare_bytes));
    expect(message, ToSite::kEnd);
    return values;
  }

  /// If two totals had this update and differed by a site, their difference would be that site's
  /// update. So work that was done for a secure sum before is done on a resample.
  Result compute_unrepeated(const std::string& work, const std::function<Tensors()>& run) {
    constexpr int kMostTries = 4;
    if (ledger_.has_masked(work)) call_->resample();
    for (int tries = 0; tries < kMostTries; ++tries) {
      Result result{.parcels = run(), .masked = {work}};
      const std::optional<std::string> update = update_digest(result.parcels);
      if (update) result.masked.push_back(*update);
      if (!update || !ledger_.has_masked(*update)) return result;
      call_->resample();
    }
    throw ValueError("this update has been in a secure sum before, and resampling gives no other");
  }

  Result compute(const wire::Task& task, const Manifest& manifest, const Tensors& broadcast) {
    const auto run = [&] {
      return in_private("the program failed on its data", [&] {
        return call_->run(task.stage(), manifest, broadcast, *examples_, pool_);
      });
    };
    const Protection protection = protection_of(task);
    FromRunner answer;
    if (protection.masked) answer.set_work(work_digest(task, broadcast));
    Result result = protection.masked ? compute_unrepeated(answer.work(), run) : Result{run()};
    in_private("its result cannot be sent", [&] {
      if (protection.noised) {
        result.parcels = clipped_and_noised(result.parcels,
                                            {task.noise().clip_norm(), task.noise().multiplier()});
      }
      for (const Tensor& parcel : result.parcels) {
        if (protection.masked) check_fixed_point_range(parcel, task.roster_size());
      }
      call_->commit();
    });

    for (const Parcel& parcel : manifest.parcels) {
      answer.add_sends(fmt::format(
          "{} {}", parcel.aggregation ? to_string(parcel.aggregation->intrinsic) : "report",
          parcel.spec));
      result.moduli.emplace_back();
      if (!parcel.modulus) continue;
      const auto place = std::ranges::find(manifest.broadcast, *parcel.modulus);
      result.moduli.back() = broadcast[place - manifest.broadcast.begin()].to_integers().at(0);
    }
    answer.mutable_message()->mutable_ready()->set_resampled(call_->is_resampled());
    answer.set_examples(static_cast<int64_t>(examples_->rows.size()));
    answer.set_lost_state(call_->has_lost_state());
    send(answer);
    return result;
  }

  void deliver(const wire::Task& task, Result result) {
    const Protection protection = protection_of(task);
    in_private("its ledger cannot be written",
               [&] { ledger_.record(result.masked, protection.noised); });
    for (size_t index = 0; index < result.parcels.size(); ++index) {
      Tensor parcel = std::exchange(result.parcels[index], {});
      if (protection.masked) parcel = to_fixed_point(parcel);
      FromRunner message;
      if (result.moduli[index]) message.set_modulus(*result.moduli[index]);
      send_tensor(parcel, [&](wire::Piece piece) {
        *message.mutable_message()->mutable_piece() = std::move(piece);
        send(message);
      });
    }
    FromRunner end;
    end.mutable_message()->mutable_end();
    send(end);
  }

  const Pipe& pipe_;
  const std::string site_;
  const SiteSettings& settings_;
  Ledger ledger_;
  ThreadPool pool_;
  std::optional<Program> program_;
  data::Encoding encoding_;
  std::optional<data::Examples> examples_;
  std::optional<SiteCall> call_;
};

}  // namespace

void be_runner() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "hansa-runner");
  const Pipe pipe(STDIN_FILENO);
  wire::RunnerSetup setup;
  const std::optional<std::string> first = pipe.receive();
  if (!first || !setup.ParseFromString(*first))
    throw ValueError("{} is for 'hansa join' to start", kRunnerCommand);

  Declined declined;
  int64_t megabytes = 0;
  try {
    const SiteSettings settings = in_private("its settings cannot be read", [&] {
      return read_site_settings(program::parse_setting("", setup.settings(), {"the site's file"}));
    });
    megabytes = settings.policy.memory_bytes >> 20;
    limit_memory(settings.policy.memory_bytes);
    Runner(pipe, setup, settings).serve();
  } catch (const LinkLost&) {
    return;
  } catch (const Declined& thrown) {
    declined = thrown;
  } catch (const std::bad_alloc&) {
    declined = {fmt::format("the task needs more than the site's {} megabytes", megabytes)};
  } catch (const std::exception& error) {
    declined = {error.what()};
  }
  FromRunner last;
  last.mutable_message()->mutable_refusal()->set_reason(declined.reason);
  last.set_cause(declined.cause);
  pipe.send(last.SerializeAsString());
}

}  // namespace hansa::sites
