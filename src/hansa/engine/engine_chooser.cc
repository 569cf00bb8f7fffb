#include "hansa/engine/engine_chooser.h"

#include <algorithm>

#include "hansa/local/xla_program.h"

namespace hansa {
namespace {

/// Of the programs that have no callable yet.
void check_ops(const Engine& engine, std::span<const GraphProgramPtr> programs,
               const std::vector<CallablePtr>& callables) {
  std::vector<Subgraph> subgraphs;
  for (size_t index = 0; index < programs.size(); ++index) {
    if (!callables[index]) subgraphs.push_back(programs[index]->subgraph());
  }
  engine.check_ops(subgraphs);
}

}  // namespace

EngineDef engine_named(std::string_view name) {
  std::vector<std::string> names = {EngineKind::kAuto};
  for (const EngineDef& engine : engines()) {
    if (engine.name == name) return engine;
    names.push_back(engine.name);
  }
  throw ValueError("engine must be one of {}, got {:?}", join(names), name);
}

bool asks_for_xla(const EngineOptions& options) {
  return options.kind == EngineKind::kXla || !options.xla.plugin.empty() ||
         options.xla.group_size != 0;
}

EngineChooser::EngineChooser(EngineOptions options, const NativeOptions& native)
    : options_(std::move(options)), native_(native) {
  if (asks_for_xla(options_)) {
    if (options_.kind == EngineKind::kAuto) options_.kind = EngineKind::kXla;
    if (options_.kind != EngineKind::kXla) {
      throw ValueError("an XLA plugin and a group size are for the engine xla, not for {}",
                       options_.kind.name);
    }
  }
  if (options_.kind == EngineKind::kAuto) {
    choose_by_device();
  } else {
    chosen_ = engine_named(options_.kind.name).make(options_, native_);
  }
}

void EngineChooser::choose_by_device() {
  std::string absent;
  std::string unloaded;
  for (const EngineDef& engine : engines()) {
    try {
      chosen_ = engine.make(options_, native_);
    } catch (const FileError& error) {
      unloaded += fmt::format("; {} may have more, but {}", engine.title, error.what());
      continue;
    } catch (const ValueError& error) {
      // A plugin's devices are not among those that the other engines list.
      if (engine.name == EngineKind::kXla) {
        unloaded += fmt::format("; on XLA, {}", error.what());
      } else {
        absent = error.what();
      }
      continue;
    }
    if (engine.name == EngineKind::kXla) {
      xla_ = chosen_;
    } else if (engine.name != EngineKind::kNative) {
      notify(fmt::format("running on {}, since only it has the device {:?}", engine.title,
                         options_.device));
    }
    return;
  }
  throw ValueError("{}{}", absent, unloaded);
}

std::vector<CallablePtr> EngineChooser::load(std::span<const GraphProgramPtr> programs) {
  std::vector<CallablePtr> callables(programs.size());
  for (size_t index = 0; index < programs.size(); ++index) {
    if (is_xla_module(*programs[index])) {
      callables[index] = engine_for_modules().load_program(*programs[index]);
    }
  }
  check_ops(*chosen_, programs, callables);
  std::set<std::string> missing;
  for (size_t index = 0; index < programs.size(); ++index) {
    try {
      if (!callables[index]) callables[index] = chosen_->load_program(*programs[index]);
    } catch (const MissingOpsError& error) {
      missing.insert(error.ops().begin(), error.ops().end());
    }
  }
  if (missing.empty()) return callables;
  if (options_.kind != EngineKind::kAuto) throw MissingOpsError(missing);
  hand_over(programs, callables, std::move(missing));
  return callables;
}

const Engine& EngineChooser::engine_for_modules() {
  if (options_.kind == EngineKind::kXla) return *chosen_;
  if (options_.kind == EngineKind::kNative) {
    throw ValueError(
        "an XLA computation is compiled to machine code, which neither the engine native nor a "
        "site allows; if you trust it, run it in a simulation on the engine auto or xla");
  }
  if (!xla_) {
    EngineOptions options = options_;
    if (options.device.empty()) options.device = "CPU";
    xla_ = with_context([] { return "cannot run an XLA computation"; },
                        [&] { return engine_named(EngineKind::kXla).make(options, native_); });
  }
  return *xla_;
}

/// Loads the programs that have no callable yet.
void EngineChooser::hand_over(std::span<const GraphProgramPtr> programs,
                              std::vector<CallablePtr>& callables, std::set<std::string> missing) {
  const std::vector<EngineDef> all = engines();
  const EngineDef& spare = *std::ranges::find_if(all, &EngineDef::takes_missing_ops);
  try {
    if (!spare_) spare_ = spare.make(options_, native_);
    check_ops(*spare_, programs, callables);
    for (size_t index = 0; index < programs.size(); ++index) {
      if (!callables[index]) callables[index] = spare_->load_program(*programs[index]);
    }
  } catch (const Error& error) {
    throw ValueError("{}\n{} cannot take over: {}", MissingOpsError(missing).what(), spare.title,
                     error.what());
  }
  std::erase_if(missing, [&](const std::string& op) { return !announced_.insert(op).second; });
  if (missing.empty()) return;
  notify(fmt::format("{} runs the graphs with these ops, which the native engine lacks: {}",
                     spare.title, join(missing)));
}

void EngineChooser::notify(const std::string& notice) const {
  if (options_.on_notice) options_.on_notice(notice);
}

}  // namespace hansa
