#include "hansa/sites/approve.h"

#include <chrono>
#include <thread>

#include "hansa/base/escape.h"
#include "hansa/compiler/compile.h"
#include "hansa/data/packed.h"
#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/sites/audit_log.h"
#include "hansa/sites/contribution.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/own_client.h"
#include "hansa/sites/site_assets.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {
namespace {

using compiler::StagedProgram;

SiteFolder::Kept await_program(const std::filesystem::path& folder, const std::string& hash) {
  using namespace std::chrono_literals;
  const auto end = std::chrono::steady_clock::now() + 5s;
  for (; std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(50ms)) {
    if (auto kept = SiteFolder(folder).find_program(hash)) return *std::move(kept);
  }
  throw ValueError(
      "{}: the site has not been offered the program {}; start 'hansa join', which fetches the "
      "coordinator's program and prints its hash",
      folder.string(), hash);
}

/// The names are the coordinator's text, so they are escaped.
std::string columns_read(const data::Encoding& encoding) {
  std::vector<std::string> names;
  for (const data::Feature& feature : encoding.features)
    names.push_back(fmt::format("{:?}", feature.name));
  std::vector<std::string> labels;
  for (const std::string& name : encoding.label_columns())
    labels.push_back(fmt::format("{:?}", name));
  return fmt::format("It reads the column{} {}, and the label{} {}.{}\n",
                     names.size() == 1 ? "" : "s", join(names), labels.size() == 1 ? "" : "s",
                     join(labels),
                     encoding.weight_column.empty()
                         ? ""
                         : fmt::format(" It weighs each row by {:?}.", encoding.weight_column));
}

std::string asked_of_own_client(const program::PlainTask& task) {
  std::vector<std::string> metrics;
  for (const std::string& name : task.metrics) metrics.push_back(fmt::format("{:?}", name));
  return fmt::format(
      "It has this site's own client fit {} arrays, with the config {}, and reads {}.\n",
      task.parameters.size(), escape_bytes(task.config, false),
      metrics.empty() ? "none of its metrics" : "its metrics " + join(metrics));
}

/// What a site sends in one round.
struct Outflow {
  // These are doubles, since the shapes are the coordinator's to choose.
  double summed = 0;
  /// What goes into any other aggregation.
  double separate = 0;
  /// What only a task without protection sends.
  double reported = 0;
  bool has_unknown_size = false;
};

Outflow outflow_of(const StagedProgram& program) {
  Outflow flow;
  for (size_t stage = 0; stage < program.stages.size(); ++stage) {
    if (!program.stages[stage].has_clients()) continue;
    for (const Parcel& parcel : list_parcels(program, stage)) {
      double& count = parcel.aggregation == nullptr           ? flow.reported
                      : is_sum(parcel.aggregation->intrinsic) ? flow.summed
                                                              : flow.separate;
      if (parcel.spec.shape.is_static()) {
        count += static_cast<double>(parcel.spec.shape.elements());
      } else {
        flow.has_unknown_size = true;
      }
    }
  }
  return flow;
}

std::string numbers_sent(const Outflow& flow) {
  std::string text =
      fmt::format("It sends {:.0f} numbers in each round", flow.summed + flow.separate);
  if (flow.has_unknown_size) text += ", and tensors whose size may depend on the data";
  text += flow.separate > 0 || flow.has_unknown_size
              ? ". Masks cannot cover them all, so the coordinator sees this site's own.\n"
              : ", all into sums over the sites.\n";
  if (flow.reported > 0) {
    text +=
        fmt::format("With neither masks nor noise, it sends {:.0f} more about this site alone.\n",
                    flow.reported);
  }
  return text;
}

std::string beside_the_data(const Outflow& flow, const SiteData& site,
                            const data::Encoding& encoding) {
  data::Examples examples;
  try {
    examples = read_examples(site, encoding);
  } catch (const Error& error) {
    return fmt::format("warning: the site's data cannot be read as the program asks: {}\n",
                       printable(error.what()));
  }
  const size_t rows = examples.rows.size();
  // A category is one number, however it is encoded, and so is the label of a text.
  int64_t width = (encoding.targets ? 0 : 1) + (encoding.weight_column.empty() ? 0 : 1);
  for (const Type& leaf : encoding.targets ? encoding.targets->type.leaves() : std::vector<Type>())
    width += leaf.shape().slice(1).elements();
  for (const data::Feature& feature : encoding.features)
    width += feature.kind == data::Feature::Kind::kCategory ? 1 : feature.width();
  double own = static_cast<double>(rows) * static_cast<double>(width);
  for (const data::Column& column : examples.table->columns()) {
    if (!column.padding) continue;
    // So far, a sequence has counted as one number.
    for (const int64_t row : examples.rows.values<int64_t>())
      own += static_cast<double>(
          data::internal::packed_length(column.values.data<std::string>()[row]) - 1);
  }
  const double sent = flow.summed + flow.separate;
  std::string text = fmt::format(
      "This site has {} rows, with {:.0f} numbers in those columns. A round sends {:.3g} times as "
      "many.\n",
      rows, own, sent / own);
  if (sent >= own || flow.has_unknown_size) {
    text +=
        "warning: one round has room for every row of this site, and masks do not hide a number "
        "to which no other site adds.\n";
  }
  return text;
}

std::string assets_needed(const StagedProgram& program, const AssetSpecs& assets,
                          const SiteSettings& settings) {
  const SiteAssets kept(settings.folder);
  const AssetSpecs missing = kept.missing(assets);
  std::string text;
  if (!assets.empty()) {
    text = fmt::format(
        "Its frozen tensors take {} megabytes, of which the site has yet to fetch and keep {}.\n",
        megabytes_of(asset_bytes(assets)), megabytes_of(asset_bytes(missing)));
  }
  try {
    check_fits(program, assets, settings.policy);
    kept.check_room(missing, settings.policy);
  } catch (const ValueError& error) {
    text += fmt::format("warning: {}\n", error.what());
  }
  return text;
}

std::string terms_of(const Policy& policy) {
  const std::string secure =
      fmt::format("masked, in a sum of at least {} sites", policy.fewest_sites);
  const std::string noised =
      fmt::format("with noise of at least {:g} times the clip", policy.noise_multiplier);
  switch (policy.results) {
    case Policy::Results::kAny:
      return "even without masks or noise";
    case Policy::Results::kSecure:
      return "only " + secure;
    case Policy::Results::kNoised:
      return "only " + noised;
    default:
      return fmt::format("only {}, or {}", secure, noised);
  }
}

}  // namespace

Approval::Approval(SiteSettings settings, std::string hash)
    : settings_(std::move(settings)),
      hash_(read_hash(std::move(hash))),
      kept_(await_program(settings_.folder, hash_)) {}

std::string Approval::describe() const {
  const std::optional<program::PlainTask> plain =
      program::parse_plain_task(kept_.program.encoding());
  const data::Encoding encoding =
      plain ? data::Encoding() : data::parse_encoding(kept_.program.encoding());
  const Expr computation = deserialize_computation(kept_.program.computation());
  const StagedProgram program = compiler::compile(computation);
  settings_.policy.check_ops(client_ops(program));
  if (!plain) check_site_can_run(settings_, program, plain);
  const Outflow flow = outflow_of(program);
  return fmt::format(
      "The program {} {}.\n{}{}{}{}"
      "The site's policy lets results leave {}.\n"
      "An approval holds for any number of rounds and runs, with any weights and batches.\n"
      "To read the program itself: hansa inspect {}\n",
      hash_, purpose_of(program).only_measures ? "measures, and trains nothing" : "trains a model",
      plain ? asked_of_own_client(*plain) : columns_read(encoding), numbers_sent(flow),
      plain ? "" : beside_the_data(flow, *settings_.data, encoding),
      assets_needed(program, assets_named_in(computation), settings_), terms_of(settings_.policy),
      kept_.file.string());
}

std::filesystem::path Approval::grant() const {
  const AuditLog audit(settings_.folder);
  audit.check_is_own();
  audit.record("approved", {{"program", hash_}});
  return SiteFolder(settings_.folder).approve(hash_);
}

}  // namespace hansa::sites
