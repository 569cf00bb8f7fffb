#include "hansa/program/traced/program_file.h"

#include "hansa/formats/computation_format.h"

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

}  // namespace

std::string serialize_program(const TracedProgram& program) {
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
  return serialize_computation(Expr::structure(std::move(fields)));
}

TracedProgram parse_program(std::string_view bytes) {
  const auto refuse = [](const std::exception& error) {
    return ValueError("the file is damaged, or is no run's traced program: {}", error.what());
  };
  int32_t version = 0;
  try {
    const Expr file = deserialize_computation(bytes);
    version = file.elements()[file.type().index_of("version")].value().item<int32_t>();
    if (version == kVersion) return take_apart(file);
  } catch (const Error& error) {
    throw refuse(error);
  } catch (const std::out_of_range& error) {
    throw refuse(error);
  }
  throw ValueError("the program has format version {}, and this Hansa reads version {}", version,
                   kVersion);
}

}  // namespace hansa::program
