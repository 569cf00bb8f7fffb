// Keeps the docs' tables of declared parts in step with the declarations. A table stands under a
// comment that names it. With HANSA_REWRITE_DOCS set, this writes the tables.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/data/format_defs.h"
#include "hansa/learning/baselines.h"
#include "hansa/learning/metric_defs.h"
#include "hansa/learning/optimizer_defs.h"
#include "hansa/learning/schedule_defs.h"
#include "tests/support/files.h"

namespace hansa {
namespace {

using declared::Declaration;
using declared::Parameter;

std::string spell(const declared::Scalar& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return fmt::format("{:?}", *text);
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{:g}", *number);
  return std::visit([](const auto& other) { return fmt::format("{}", other); }, value);
}

std::string spell(const Parameter& parameter) {
  std::vector<std::string> notes;
  if (parameter.may_be_absent && !parameter.fallback) notes.emplace_back("optional");
  if (parameter.most != Parameter().most)
    notes.push_back(fmt::format("{} to {}", parameter.least, parameter.most));
  std::string others;
  for (const std::string& choice : parameter.choices) {
    if (parameter.fallback == declared::Scalar(choice)) continue;
    others += fmt::format("{}`{:?}`", others.empty() && !parameter.fallback ? "" : " or ", choice);
  }
  if (!others.empty()) notes.push_back(others.substr(others.find_first_not_of(' ')));
  return fmt::format("`{}{}`{}", parameter.name,
                     parameter.fallback ? " = " + spell(*parameter.fallback) : "",
                     notes.empty() ? "" : fmt::format(" ({})", join(notes)));
}

std::string keys_of(const Declaration& declaration) {
  std::vector<std::string> keys;
  keys.reserve(declaration.parameters.size());
  for (const Parameter& parameter : declaration.parameters) keys.push_back(spell(parameter));
  return fmt::format("{}", join(keys));
}

std::string row(const Declaration& declaration) {
  return fmt::format("| `{}` | {} | {} |\n", declaration.name, keys_of(declaration),
                     declaration.summary);
}

void expect_table(const std::string& page, const std::string& name, const std::string& table) {
  const std::string path = HANSA_DOCS "/" + page;
  const std::string marker = fmt::format("<!-- `make docs` writes this table of {}. -->\n", name);
  std::string text = test::read_file(path);
  ASSERT_NE(text.find(marker), std::string::npos) << path << " lacks the line " << marker;
  const size_t first = text.find(marker) + marker.size();
  size_t end = first;
  while (end < text.size() && text[end] == '|') end = text.find('\n', end) + 1;
  if (std::getenv("HANSA_REWRITE_DOCS") != nullptr) {
    std::ofstream(path) << text.replace(first, end - first, table);
    return;
  }
  EXPECT_EQ(text.substr(first, end - first), table) << path << " is stale; run `make docs`";
}

TEST(Docs, TheTableOfOptimizersIsCurrent) {
  std::string table = "| `kind` | Keys and defaults | What it is |\n|---|---|---|\n";
  for (const auto& def : learning::optimizer_defs()) table += row(def.declaration);
  expect_table("experiments.md", "optimizers", table);
}

TEST(Docs, TheTableOfAlgorithmsIsCurrent) {
  std::string table =
      "| `train.algorithm` | Own keys in `[train]` | A client's update |\n|---|---|---|\n";
  for (const auto& def : algorithm::baseline_defs()) table += row(def.declaration);
  expect_table("algorithms.md", "algorithms", table);
}

TEST(Docs, TheTableOfSchedulesIsCurrent) {
  std::string table = "| Schedule's `kind` | Keys and defaults | Factor |\n|---|---|---|\n";
  for (const auto& def : learning::schedule_defs()) table += row(def.declaration);
  expect_table("experiments.md", "schedules", table);
}

TEST(Docs, TheTablesOfAggregatorsAreCurrent) {
  std::string wrapping = "| Kind | Keys and defaults | What it does |\n|---|---|---|\n";
  std::string ending = "| Kind | Keys and defaults | What it gives |\n|---|---|---|\n";
  for (const auto& def : aggregators::aggregator_defs()) {
    Declaration shown = def.declaration;
    if (def.default_inner != nullptr && std::string_view(def.default_inner) != "mean")
      shown.parameters.push_back(declared::text("inner", def.default_inner));
    (def.default_inner != nullptr ? wrapping : ending) += row(shown);
  }
  expect_table("aggregators.md", "aggregators that wrap another", wrapping);
  expect_table("aggregators.md", "aggregators that end a chain", ending);
}

TEST(Docs, TheTableOfMetricsIsCurrent) {
  std::string table = "| Metric | Value |\n|---|---|\n";
  for (const auto& def : learning::metric_defs())
    table += fmt::format("| `{}` | {} |\n", def.declaration.name, def.declaration.summary);
  expect_table("metrics.md", "metrics", table);
}

TEST(Docs, TheTableOfFormatsIsCurrent) {
  std::string table =
      "| `format` | `path` | Its own clients | Its own test examples | Its own keys "
      "|\n|---|---|---|---|---|\n";
  for (const auto& def : data::internal::format_defs()) {
    table += fmt::format("| `{:?}` | {} | {} | {} | {} |\n", def.declaration.name,
                         def.declaration.summary, def.own_clients, def.own_test,
                         keys_of(def.declaration));
  }
  expect_table("data.md", "formats", table);
}

}  // namespace
}  // namespace hansa
