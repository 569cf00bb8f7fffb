#include "cli/printers/dot.h"

#include <unordered_map>

#include "hansa/ir/verify.h"
#include "hansa/local/graph_program.h"

namespace hansa::cli {
namespace {

/// One line of a label. Graphviz reads entities and backslashes even inside quotes.
std::string escaped(std::string_view text) {
  constexpr size_t kMostBytes = 120;
  size_t end = std::min(text.size(), kMostBytes);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;
  std::string line;
  for (const char letter : text.substr(0, end)) {
    if (letter == '"' || letter == '\\') line += '\\';
    line += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    if (letter == '&') line += "amp;";
  }
  return end < text.size() ? line + "..." : line;
}

class Drawing {
 public:
  size_t node(std::string_view title, std::string_view detail, std::string_view fill = "white") {
    body_ += fmt::format("  n{} [label=\"{}\\n{}\", fillcolor={}];\n", count_, escaped(title),
                         escaped(detail), fill);
    return count_++;
  }
  /// An edge inside a frame would pull both of its ends in, so edges come last.
  void edge(size_t from, size_t to, std::string_view label = "", bool dashed = false) {
    edges_ += fmt::format("  n{} -> n{} [label=\"{}\"{}];\n", from, to, escaped(label),
                          dashed ? ", style=dashed" : "");
  }
  void open_frame(std::string_view title) {
    body_ += fmt::format("  subgraph cluster{} {{\n  label=\"{}\";\n", count_++, escaped(title));
  }
  void close_frame() { body_ += "  }\n"; }

  std::string text() const {
    return "digraph {\n  node [shape=box, style=filled];\n" + body_ + edges_ + "}\n";
  }

 private:
  std::string body_;
  std::string edges_;
  size_t count_ = 0;
};

void draw_nodes(const std::vector<Node>& nodes, const std::vector<Arg>& arguments,
                Drawing& drawing) {
  std::unordered_map<std::string_view, size_t> ids;
  for (const Arg& argument : arguments)
    ids[argument.name] = drawing.node(argument.name, "argument");
  for (const Node& node : nodes) {
    ids[node.name] =
        drawing.node(node.name, node.op + (node.device.empty() ? "" : " on ") + node.device);
  }
  for (const Node& node : nodes) {
    for (const Endpoint& input : node.inputs) {
      drawing.edge(ids.at(input.node), ids.at(node.name),
                   input.index > 0 ? std::to_string(input.index) : "");
    }
    for (const std::string& input : node.control_inputs) {
      drawing.edge(ids.at(input), ids.at(node.name), "", true);
    }
  }
}

class Flow {
 public:
  std::string text(const Expr& expr) && {
    draw(expr);
    return drawing_.text();
  }

 private:
  size_t node(std::string_view title, const Type& type) {
    return drawing_.node(title, to_string(type),
                         type.is_at(Placement::kServer)    ? "lightblue"
                         : type.is_at(Placement::kClients) ? "moccasin"
                                                           : "white");
  }

  /// Draws `source` as an input of `target`. The elements of a struct go in directly.
  void feed(const Expr& source, size_t target) {
    if (source.kind() != Expr::Kind::kStruct) return drawing_.edge(draw(source), target);
    for (size_t index = 0; index < source.elements().size(); ++index) {
      drawing_.edge(draw(source.elements()[index]), target,
                    path_step(source.type().fields()[index].name, index));
    }
  }

  size_t draw(const Expr& expr) {
    switch (expr.kind()) {
      case Expr::Kind::kReference:
        return bound_.at(expr.variable().id());
      case Expr::Kind::kBlock:
        for (const Local& local : expr.locals()) bound_[local.variable.id()] = draw(local.value);
        return draw(expr.result());
      case Expr::Kind::kSelection: {
        const Field& field = expr.source().type().fields()[expr.index()];
        const size_t id = node(path_step(field.name, expr.index()), expr.type());
        feed(expr.source(), id);
        return id;
      }
      case Expr::Kind::kStruct: {
        const size_t id = node("struct", expr.type());
        feed(expr, id);
        return id;
      }
      case Expr::Kind::kCall:
        return call(expr);
      case Expr::Kind::kLambda:
        return lambda(expr);
      default:
        return node(to_string(expr), expr.type());
    }
  }

  size_t call(const Expr& expr) {
    const Expr::Kind callee = expr.function().kind();
    const bool has_name = callee == Expr::Kind::kIntrinsic || callee == Expr::Kind::kCompiled;
    const size_t id = node(has_name ? to_string(expr.function()) : "call", expr.type());
    if (!has_name) drawing_.edge(draw(expr.function()), id, "function");
    if (expr.argument()) feed(*expr.argument(), id);
    return id;
  }

  size_t lambda(const Expr& expr) {
    drawing_.open_frame("lambda");
    if (const auto& parameter = expr.parameter()) {
      bound_[parameter->id()] = node(parameter->name(), parameter->type());
    }
    const size_t id = node("result", expr.type().result());
    feed(expr.result(), id);
    drawing_.close_frame();
    return id;
  }

  Drawing drawing_;
  std::unordered_map<const void*, size_t> bound_;
};

}  // namespace

std::string to_dot(const Expr& computation) {
  verify_closed(computation);
  if (computation.kind() == Expr::Kind::kCompiled) {
    const auto* program = dynamic_cast<const GraphProgram*>(computation.program().get());
    if (program != nullptr) return to_dot(program->graph());
  }
  return Flow().text(computation);
}

std::string to_dot(const Graph& graph) {
  Drawing drawing;
  draw_nodes(graph.nodes(), {}, drawing);
  for (const Function& function : graph.library().functions()) {
    drawing.open_frame(function.name());
    draw_nodes(function.nodes, function.signature.inputs, drawing);
    drawing.close_frame();
  }
  return drawing.text();
}

}  // namespace hansa::cli
