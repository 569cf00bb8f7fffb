#include "cli/printers/describe.h"
#include "cli/printers/dot.h"
#include "cli/proto_file.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/graph_format.h"
#include "hansa/formats/value_format.h"

namespace hansa::cli {
namespace {

struct Arguments {
  std::string file;
  bool dot = false;
  ReadOptions read;
};

std::string describe_value(std::string_view bytes, const ReadOptions& options) {
  const Type type = deserialize_value_type(bytes, options);
  return fmt::format("type\n  {}\nvalue\n  {}\n", type,
                     describe(deserialize_value(bytes, type, options)));
}

std::string inspect(const Arguments& arguments) {
  const ProtoFile file(arguments.file, arguments.read);
  const auto show = [&](const auto& content) {
    return arguments.dot ? to_dot(content) : describe(content);
  };
  const MessageKind kind = file.kind();
  if (kind == MessageKind::kComputation) return show(file.read(deserialize_computation));
  if (kind == MessageKind::kGraph) return show(file.read(deserialize_graph));
  if (kind == MessageKind::kFunction) {
    return show(Graph({}, Library({file.read(deserialize_function)})));
  }
  if (arguments.dot) {
    throw ValueError("{}: --dot draws a computation, a graph or a function, got a {}",
                     arguments.file, kind == MessageKind::kValue ? "Value" : "Type");
  }
  if (kind == MessageKind::kValue) return file.read(describe_value);
  return fmt::format("type\n  {}\n", file.read(deserialize_type));
}

}  // namespace

void add_inspect(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("inspect", "Show what a serialized computation holds");
  add_file_option(*command, arguments->file, "A Computation, Value, Type, GraphDef or FunctionDef");
  add_version_option(*command, arguments->read);
  command->add_flag("--dot", arguments->dot, "Draw it, in Graphviz's DOT language");
  command->callback([arguments] { print(inspect(*arguments)); });
}

}  // namespace hansa::cli
