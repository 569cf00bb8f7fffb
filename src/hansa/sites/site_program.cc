#include "hansa/sites/site_program.h"

#include "hansa/compiler/compile.h"
#include "hansa/formats/asset_references.h"
#include "hansa/sites/own_client.h"
#include "hansa/sites/runner_memory.h"

namespace hansa::sites {
namespace {

/// The coordinator's own graphs are no business of this engine.
std::shared_ptr<const internal::LoadedProgram> load_clients_part(compiler::StagedProgram program) {
  for (compiler::Stage& stage : program.stages) {
    stage.server = {};
    for (compiler::Aggregation& aggregation : stage.aggregations) aggregation.combine.reset();
  }
  EngineChooser engines({.kind = EngineKind::kNative});
  return std::make_shared<const internal::LoadedProgram>(std::move(program), engines);
}

}  // namespace

SiteProgram::SiteProgram(const Expr& computation, std::optional<program::PlainTask> task,
                         const SiteSettings& settings, const SiteAssets::Fetch& fetch)
    : staged(compiler::compile(computation)), plain(std::move(task)) {
  const Policy& policy = settings.policy;
  check_site_can_run(settings, staged, plain);
  ops = client_ops(staged);
  policy.check_ops(ops);
  const AssetSpecs specs = assets_named_in(computation);
  check_fits(staged, specs, policy);
  if (!specs.empty()) {
    const Assets assets = SiteAssets(settings.folder).open(specs, policy, fetch);
    staged = compiler::compile(with_assets(computation, assets));
    ops = client_ops(staged);
    policy.check_ops(ops);
    set_aside_memory(asset_bytes(specs));
  }
  loaded = load_clients_part(staged);
  purpose = purpose_of(staged);
}

}  // namespace hansa::sites
