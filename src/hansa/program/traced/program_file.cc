#include "hansa/program/traced/program_file.h"

#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/program/asset_places.h"

namespace hansa::program {
namespace {

constexpr int32_t kVersion = 1;

Expr text(const std::string& content) { return Expr::literal(Tensor::scalar(content)); }

const std::vector<Expr>& part(const Expr& file, std::string_view name) {
  return file.elements()[file.type().index_of(name)].elements();
}

TracedProgram take_apart(const Expr& file) {
  TracedProgram program;
  for (const Expr& entry : part(file, "traced_for")) {
    program.traced_for[entry.elements().at(0).value().item<std::string>()] =
        entry.elements().at(1).value().item<std::string>();
  }
  if (const std::vector<Expr>& parts = part(file, "process"); !parts.empty()) {
    program.process.emplace(Computation(parts.at(0)), Computation(parts.at(1)),
                            Computation(parts.at(2)), Computation(parts.at(3)));
    if (parts.size() > 4) program.process->initial_client_state = Computation(parts[4]);
  }
  for (size_t index = 0; index < file.type().size(); ++index) {
    const std::string& name = file.type().fields()[index].name;
    const Expr& field = file.elements()[index];
    if (name == "own_weights") program.own_weights = Computation(field);
    if (name == "changes_weights") program.changes_weights = field.value().item<bool>();
  }
  for (const Expr& pair : part(file, "aggregations")) {
    program.aggregations.emplace_back(Computation(pair.elements().at(0)),
                                      Computation(pair.elements().at(1)));
  }
  return program;
}

Expr put_together(const TracedProgram& program) {
  std::vector<Expr> settings;
  for (const auto& [key, value] : program.traced_for)
    settings.push_back(Expr::tuple({text(key), text(value)}));
  std::vector<Expr> process;
  if (const std::optional<learning::LearningProcess>& own = program.process) {
    process = {own->initialize.expr(), own->next.expr(), own->get_model_weights.expr(),
               own->set_model_weights.expr()};
    if (own->initial_client_state) process.push_back(own->initial_client_state->expr());
  }
  std::vector<Expr> aggregations;
  for (const AggregationProcess& each : program.aggregations)
    aggregations.push_back(Expr::tuple({each.initialize.expr(), each.next.expr()}));
  std::vector<NamedExpr> fields = {{"version", Expr::literal(Tensor::scalar(kVersion))},
                                   {"traced_for", Expr::tuple(settings)},
                                   {"process", Expr::tuple(process)},
                                   {"aggregations", Expr::tuple(aggregations)}};
  if (program.own_weights) fields.push_back({"own_weights", program.own_weights->expr()});
  if (!program.changes_weights)
    fields.push_back({"changes_weights", Expr::literal(Tensor::scalar(false))});
  return Expr::structure(std::move(fields));
}

template <typename Read>
auto or_damaged(const Read& read) {
  const auto refuse = [](const std::exception& error) {
    return ValueError("the file is damaged, or is no run's traced program: {}", error.what());
  };
  try {
    return read();
  } catch (const Error& error) {
    throw refuse(error);
  } catch (const std::out_of_range& error) {
    throw refuse(error);
  }
}

}  // namespace

std::string serialize_program(const TracedProgram& program) {
  Assets assets;
  return serialize_computation(without_assets(put_together(program), assets));
}

Assets assets_of(const TracedProgram& program) {
  Assets assets;
  without_assets(put_together(program), assets);
  return assets;
}

TracedProgram parse_program(std::string_view bytes, const std::filesystem::path& file) {
  const Expr whole = or_damaged([&] { return deserialize_computation(bytes); });
  const int32_t version = or_damaged(
      [&] { return whole.elements()[whole.type().index_of("version")].value().item<int32_t>(); });
  if (version != kVersion) {
    throw ValueError("the program has format version {}, and this Hansa reads version {}", version,
                     kVersion);
  }
  const AssetSpecs specs = or_damaged([&] { return assets_named_in(whole); });
  const Expr complete =
      with_assets(whole, file.empty() ? held_assets(specs) : open_assets_beside(file, specs));
  return or_damaged([&] { return take_apart(complete); });
}

}  // namespace hansa::program
