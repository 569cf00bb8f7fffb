// Internal. A coordinator's program, as a site compiles it, checks it and loads it for itself.
#pragma once

#include "hansa/program/plain/task.h"
#include "hansa/runtime/routine_runner.h"
#include "hansa/sites/contribution.h"
#include "hansa/sites/site_assets.h"
#include "hansa/sites/site_settings.h"

namespace hansa::sites {

struct SiteProgram {
  /// It calls `fetch` for the assets that the site lacks, but only once the policy allows the rest.
  /// Throws a `ValueError` or `Declined` if the site will not run it. It sets the assets' memory
  /// aside.
  SiteProgram(const Expr& computation, std::optional<program::PlainTask> task,
              const SiteSettings& settings, const SiteAssets::Fetch& fetch);
  SiteProgram(const SiteProgram&) = delete;
  SiteProgram& operator=(const SiteProgram&) = delete;

  /// Whole, for the manifests.
  compiler::StagedProgram staged;
  /// Set if it is for the site's own client.
  std::optional<program::PlainTask> plain;
  std::shared_ptr<const internal::LoadedProgram> loaded;
  Names ops;
  Purpose purpose;
};

}  // namespace hansa::sites
