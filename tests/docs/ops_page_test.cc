// Keeps docs/ops.md in step with the registry. With HANSA_REWRITE_DOCS set, it writes the page.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "hansa/backends/xla/graph.h"
#include "hansa/ops/builtin.h"
#include "tests/support/files.h"

namespace hansa {
namespace {

constexpr const char* kIntroduction = R"(# Ops

These are the {} ops of the native engine. `make docs` writes this page from the registry.
A graph with any other op runs on TensorFlow, if that is installed ([engines.md](engines.md)).

Names, signatures and attributes are TensorFlow's. In a signature, `T` is an attribute that holds a
dtype, `N*T` a list of one dtype, `*T` a list of several, and `&T` a reference variable. The column
`T` gives the dtypes that this attribute may have, where the op's registration limits them. Convolution
and pooling take NHWC images only. They are fast in float32; other dtypes, and a convolution with
groups, run as plain loops. `StringLower` and `StringUpper` change ASCII letters, and the Unicode ops
know UTF-8 alone. The column XLA marks the ops that [the XLA engine](xla.md) can put on a device.

The ops whose names start with `Hansa` are Hansa's own, for [privacy noise](privacy.md),
[analytics](analytics.md), [metrics](metrics.md) and [client data](data.md#clientdata). TensorFlow cannot run a
graph that has one of those. The others, such as `HansaAttention`, are for [transformers](transformers.md). Each has
a formula in TensorFlow's ops, which the other engines run.

| Op | Signature | `T` | Gradient | Stateful | XLA |
|---|---|---|---|---|---|
)";

std::string spell(const std::vector<Arg>& args) {
  std::vector<std::string> parts;
  for (const Arg& arg : args) {
    const std::string dtype = arg.dtype != DType::kInvalid ? to_string(arg.dtype) : arg.type_attr;
    parts.push_back(fmt::format("{}: {}{}{}{}{}", arg.name, arg.is_ref ? "&" : "", arg.number_attr,
                                arg.is_list() ? "*" : "", arg.type_list_attr, dtype));
  }
  return fmt::format("({})", join(parts));
}

/// A kind of dtype goes by its name if the op takes all of that kind.
std::string spell_dtypes(const OpDef& op) {
  using enum DType;
  static const std::vector<std::pair<std::string, std::vector<DType>>> kinds = {
      {"floats", {kFloat16, kBFloat16, kFloat32, kFloat64}},
      {"signed", {kInt8, kInt16, kInt32, kInt64}},
      {"unsigned", {kUInt8, kUInt16, kUInt32, kUInt64}},
      {"complex", {kComplex64, kComplex128}},
      {"bool", {kBool}},
      {"string", {kString}},
      {"variant", {kVariant}}};
  if (op.accepts == nullptr) return "";
  std::vector<std::string> names;
  for (const auto& [kind, dtypes] : kinds) {
    if (std::ranges::all_of(dtypes, op.accepts)) {
      names.push_back(kind);
      continue;
    }
    for (const DType dtype : dtypes) {
      if (op.accepts(dtype)) names.push_back(to_string(dtype));
    }
  }
  return fmt::format("{}", join(names));
}

std::string ops_page() {
  const std::vector<std::string> names = builtin_ops().names();
  std::string page = fmt::format(kIntroduction, names.size());
  for (const std::string& name : names) {
    const OpDef& op = builtin_ops().at(name);
    page +=
        fmt::format("| {} | `{} -> {}` | {} | {} | {} | {} |\n", name, spell(op.signature.inputs),
                    spell(op.signature.outputs), spell_dtypes(op), op.gradient ? "yes" : "",
                    op.stateful ? "yes" : "", xla::runs_on_device(op) ? "yes" : "");
  }
  return page;
}

TEST(Docs, ThePageOfOpsIsCurrent) {
  const std::string path = HANSA_DOCS "/ops.md";
  if (std::getenv("HANSA_REWRITE_DOCS") != nullptr) std::ofstream(path) << ops_page();
  EXPECT_TRUE(test::read_file(path) == ops_page()) << path << " is stale; run `make docs`";
}

}  // namespace
}  // namespace hansa
