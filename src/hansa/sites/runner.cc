#include "hansa/sites/runner.h"

#include <unistd.h>

#include "hansa/base/system.h"
#include "hansa/formats/computation_format.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/sites/contribution.h"
#include "hansa/sites/fixed_point.h"
#include "hansa/sites/in_private.h"
#include "hansa/sites/ledger.h"
#include "hansa/sites/own_client.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/repeats.h"
#include "hansa/sites/runner_link.h"
#include "hansa/sites/runner_memory.h"
#include "hansa/sites/runner_process.h"
#include "hansa/sites/site_call.h"
#include "hansa/sites/site_noise.h"
#include "hansa/sites/site_program.h"
#include "hansa/sites/site_settings.h"
#include "hansa/sites/stream.h"
#include "hansa/sites/sum_terms.h"

namespace hansa::sites {
namespace {

using wire::FromRunner;
using wire::ToSite;
using Tensors = std::vector<Tensor>;

std::optional<double> multiplier_of(const wire::Task& task) {
  return task.has_noise() ? std::optional(task.noise().multiplier()) : std::nullopt;
}

class Runner {
 public:
  Runner(const Pipe& pipe, const wire::RunnerSetup& setup, const SiteSettings& settings)
      : link_(pipe),
        site_(setup.name()),
        settings_(settings),
        ledger_(in_private("its ledger cannot be read", [&] { return Ledger(settings.folder); })),
        pool_(setup.threads() == 0 ? available_cores() : setup.threads()) {}

  [[noreturn]] void serve() {
    for (ToSite message = link_.receive();;) {
      expect(message, ToSite::kTask);
      const wire::Task task = message.task();
      const Manifest manifest = accept(task);
      message = link_.receive();
      if (message.has_task()) continue;
      Result result = compute(task, manifest, receive_broadcast(manifest, std::move(message)));
      message = link_.receive();
      if (!message.has_collect()) continue;
      deliver(task, std::move(result));
      message = link_.receive();
    }
  }

 private:
  /// What is sent if the coordinator calls for it.
  struct Result : Maskable {
    std::vector<rpc::Modulus> moduli;
  };

  void load_program(const std::string& hash) {
    call_.reset();
    program_.reset();
    set_aside_memory(0);
    const wire::Program given = link_.fetch_program();
    std::optional<program::PlainTask> plain = program::parse_plain_task(given.encoding());
    if (data::Encoding encoding = plain ? data::Encoding() : data::parse_encoding(given.encoding());
        encoding != encoding_) {
      encoding_ = std::move(encoding);
      examples_.reset();
      examples_digest_.reset();
    }
    program_.emplace(deserialize_computation(given.computation()), std::move(plain), settings_,
                     std::bind_front(&RunnerLink::fetch_assets, &link_));
    program_hash_ = hash;
  }

  Manifest accept(const wire::Task& task) {
    settings_.policy.check_protection(task, ledger_.spending().noised);
    if (!program_ || program_hash_ != task.program()) load_program(task.program());
    Manifest manifest = make_manifest(program_->staged, task.stage(), protection_of(task));
    if (manifest.layout != task.layout()) {
      throw ValueError(
          "the site compiles the program to other stages; run the same version of Hansa at both");
    }
    if (!call_ || !call_->goes_on_with(task)) {
      call_.emplace(program_->loaded, task, site_, settings_.folder, program_->plain.has_value());
      first_work_.clear();
    }
    if (!examples_ && !program_->plain) {
      examples_ = in_private("its data could not be read as the encoding says",
                             [&] { return read_examples(*settings_.data, encoding_); });
    }

    FromRunner answer;
    answer.mutable_message()->mutable_accepted();
    for (const std::string& op : program_->ops) answer.add_ops(op);
    for (const data::Feature& feature : encoding_.features) answer.add_columns(feature.name);
    if (!program_->plain) {
      for (const std::string& label : encoding_.label_columns()) answer.add_columns(label);
    }
    if (!encoding_.weight_column.empty()) answer.add_columns(encoding_.weight_column);
    link_.send(answer);
    return manifest;
  }

  /// `message` is the first of it.
  Tensors receive_broadcast(const Manifest& manifest, ToSite message) const {
    int64_t spare_bytes = settings_.policy.memory_bytes;
    Tensors values;
    link_.receive_tensors(std::move(message), [&](const PieceSource& next) {
      for (const compiler::ValueId id : manifest.broadcast)
        values.push_back(
            receive_tensor(program_->staged.values[id].type.spec(), next, spare_bytes));
      if (!program_->plain) return;
      for (const TensorSpec& spec : program_->plain->parameters)
        values.push_back(receive_tensor(spec, next, spare_bytes));
    });
    return values;
  }

  /// The other sites count on this one's result to hide theirs.
  void check_contribution(const wire::Task& task, const Manifest& manifest,
                          const Tensors& parcels) const {
    const Purpose& purpose = program_->purpose;
    if (purpose.rejected && call_->has_raised(*purpose.rejected)) {
      throw Declined{.reason = "its update is not finite, so it would add nothing to the sum",
                     .kind = wire::Refusal::NOT_FINITE};
    }
    if (multiplier_of(task).value_or(0) == 0 && adds_nothing(purpose, manifest, parcels)) {
      throw Declined{.reason = "its result is all zeros, so it would add nothing to the sum",
                     .kind = wire::Refusal::ZERO};
    }
  }

  Maskable compute_masked(const wire::Task& task, const Manifest& manifest, const std::string& work,
                          const RunStage& run) {
    const RunStage run_and_check = [&] {
      Tensors parcels = run();
      check_contribution(task, manifest, parcels);
      return parcels;
    };
    if (first_work_.empty()) first_work_ = work;
    if (!program_->purpose.only_measures)
      return train_for_sum(ledger_, task, work, first_work_, *call_, run_and_check);
    if (!examples_digest_) examples_digest_ = examples_digest(*examples_);
    return measure_for_sum(ledger_, task, work, *examples_digest_, run_and_check);
  }

  Result compute(const wire::Task& task, const Manifest& manifest, const Tensors& broadcast) {
    const auto fit = [&](uint64_t key) {
      const program::PlainTask& plain = *program_->plain;
      Value answer = ask_own_client(*settings_.client_socket, plain,
                                    std::span(broadcast).last(plain.parameters.size()),
                                    {task.round(), key, call_->is_resampled()});
      own_examples_ = answer["examples"].item<int64_t>();
      return answer;
    };
    const auto run = [&] {
      if (program_->plain) {
        return in_private(
            call_->is_resampled() ? "its own client could not train on a resample"
                                  : "its own client failed",
            [&] { return call_->run(task.stage(), manifest, broadcast, {}, pool_, fit); });
      }
      return in_private("the program failed on its data", [&] {
        return call_->run(task.stage(), manifest, broadcast, *examples_, pool_);
      });
    };
    const Protection protection = protection_of(task);
    FromRunner answer;
    if (protection.masked) answer.set_work(work_digest(task, broadcast));
    Result result{protection.masked ? compute_masked(task, manifest, answer.work(), run)
                                    : Maskable{run()}};
    if (protection.noised) {
      result.parcels = in_private("its result cannot be noised", [&] {
        return clipped_and_noised(result.parcels,
                                  {task.noise().clip_norm(), task.noise().multiplier()});
      });
      Spending spending = ledger_.spending();
      spending.add(multiplier_of(task));
      answer.set_epsilon(spending.epsilon(settings_.policy.delta));
      answer.set_spending(spending.describe(settings_.policy.delta));
    }
    if (protection.masked) {
      const auto check_range = [&] {
        for (const Tensor& parcel : result.parcels)
          check_fixed_point_range(parcel, task.roster_size());
      };
      in_private("its result is not finite, or too large for a masked sum", check_range,
                 wire::Refusal::NOT_FINITE);
    }
    in_private("its client state cannot be saved", [&] { call_->commit(); });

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
    answer.set_examples(program_->plain ? own_examples_
                                        : static_cast<int64_t>(examples_->rows.size()));
    answer.set_lost_state(call_->has_lost_state());
    link_.send(answer);
    return result;
  }

  void deliver(const wire::Task& task, Result result) {
    const Protection protection = protection_of(task);
    in_private("its ledger cannot be written",
               [&] { ledger_.record(result.hashes, multiplier_of(task)); });
    for (size_t index = 0; index < result.parcels.size(); ++index) {
      Tensor parcel = std::exchange(result.parcels[index], {});
      if (protection.masked) parcel = to_fixed_point(parcel);
      FromRunner message;
      if (result.moduli[index]) message.set_modulus(*result.moduli[index]);
      send_tensor(parcel, [&](wire::Piece piece) {
        *message.mutable_message()->mutable_piece() = std::move(piece);
        link_.send(message);
      });
    }
    FromRunner end;
    end.mutable_message()->mutable_end();
    link_.send(end);
  }

  const RunnerLink link_;
  const std::string site_;
  const SiteSettings& settings_;
  Ledger ledger_;
  ThreadPool pool_;
  std::optional<SiteProgram> program_;
  std::string program_hash_;
  data::Encoding encoding_;
  std::optional<data::Examples> examples_;
  std::optional<std::string> examples_digest_;
  /// As the site's own client last counted them.
  int64_t own_examples_ = 0;
  std::optional<SiteCall> call_;
  /// The `work_digest` of the call's first masked stage.
  std::string first_work_;
};

}  // namespace

void be_runner() {
  die_with_parent();
  name_process("hansa-runner");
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
  last.mutable_message()->mutable_refusal()->set_kind(declined.kind);
  last.set_cause(declined.cause);
  pipe.send(last.SerializeAsString());
}

}  // namespace hansa::sites
