#include "hansa/data/tokens.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "hansa/base/interrupt.h"
#include "hansa/data/cells.h"
#include "hansa/data/packed.h"
#include "hansa/tensor/convert.h"

namespace hansa::data::internal {
namespace {

bool is_sequences(const Type& stored, const TokenRule& rule) {
  return rule.padding && stored.dtype() == DType::kString && stored.shape().rank() == 1;
}

template <typename Number>
std::string shown(Number number) {
  return HiddenCells::are_hidden() ? std::string(kHiddenCell) : fmt::format("{}", number);
}

bool all_held(DType dtype, std::span<const double> numbers) {
  return dispatch(kRealTypes + TypeSet<bool>(), dtype, [&]<typename T>() {
    return std::ranges::all_of(numbers, [](double number) {
      const auto held = convert<double>(convert<T>(number));
      return std::is_integral_v<T> ? held == number : std::isfinite(held);
    });
  });
}

/// Checks the examples of one table.
class Checker {
 public:
  /// `client` is for the columns that do not tell whose an example is.
  Checker(const TokenRules& rules, const Table& table, std::string client)
      : rules_(rules), table_(table), client_(std::move(client)) {}

  void check(int64_t row) {
    lengths_.clear();
    const size_t count = std::min(rules_.tensors.size(), table_.columns().size());
    for (size_t leaf = 0; leaf < count; ++leaf) {
      const Column& column = table_.columns()[leaf];
      const TokenRule& rule = rules_.tensors[leaf];
      const bool is_text = column.values.dtype() == DType::kString && !column.padding;
      if (rule == TokenRule() || is_text || column.divisor) continue;
      read_sequence(column, row, numbers_);
      if (column.padding || column.values.rank() == 2) check_length(column, rule, row);
      check_values(column, rule, row);
    }
  }

 private:
  [[noreturn]] void fail(const Column& column, int64_t row, const std::string& problem,
                         std::string kind) const {
    const std::string place = column.place(row);
    const bool is_told = client_.empty() || place.find(": client ") != std::string::npos;
    throw TokenError(
        fmt::format("{}{}: {}", is_told ? "" : "client " + quote(client_) + ": ", place, problem),
        std::move(kind));
  }

  void check_length(const Column& column, const TokenRule& rule, int64_t row) {
    const int64_t length = std::ssize(numbers_);
    if (length == 0)
      fail(column, row, "the sequence is empty; leave the example out", "an empty sequence");
    if (length > rule.longest.value_or(length)) {
      const std::string limit = fmt::format("the model's limit of {}", rule.longest.value_or(0));
      fail(column, row,
           fmt::format("the sequence has {} tokens, which is past {}; cut it, or split it into "
                       "several examples",
                       shown(length), limit),
           "a sequence that is past " + limit + " tokens");
    }
    if (!rule.group) return;
    const auto& [first, expected] =
        lengths_.try_emplace(*rule.group, &column, length).first->second;
    if (length == expected) return;
    fail(column, row,
         fmt::format("it has the length {}, but {} has {}; the model takes them at one length",
                     shown(length), first->name, shown(expected)),
         fmt::format("an example whose {} and {} differ in length", first->name, column.name));
  }

  void check_values(const Column& column, const TokenRule& rule, int64_t row) const {
    if (column.padding && !all_held(rule.dtype, numbers_)) {
      fail(column, row, fmt::format("expected numbers that {} can hold", rule.dtype),
           fmt::format("a number in {} that {} cannot hold", column.name, rule.dtype));
    }
    if (!rule.count) return;
    const auto odd = std::ranges::find_if(numbers_, [&](double number) {
      return !(number >= 0 && number < static_cast<double>(*rule.count)) && number != rule.ignored;
    });
    if (odd == numbers_.end()) return;
    const bool is_label = column.name.starts_with('y');
    const std::string range =
        fmt::format("the model takes 0 to {}{}", *rule.count - 1,
                    rule.ignored ? fmt::format(", and ignores {}", *rule.ignored) : "");
    fail(column, row,
         fmt::format("the {} {} is out of range: {}; {}", is_label ? "label" : "id", shown(*odd),
                     range,
                     is_label ? "correct it, or give the model more classes"
                              : "use the model's own tokenizer, or enlarge its embedding"),
         fmt::format("{} out of range in {}: {}", is_label ? "a label" : "an id", column.name,
                     range));
  }

  const TokenRules& rules_;
  const Table& table_;
  std::string client_;
  std::vector<double> numbers_;
  /// Of each group in this example: its first column, and that one's length.
  std::map<int64_t, std::pair<const Column*, int64_t>> lengths_;
};

void check_examples(const TokenRules& rules, const Examples& examples, std::string client = "") {
  Checker checker(rules, *examples.table, std::move(client));
  for (const int64_t row : examples.rows.values<int64_t>()) checker.check(row);
}

Examples with_padding(const TokenRules& rules, const Examples& encoded) {
  const Type& stored = encoded.table->batch_type();
  if (padded_type(stored, rules) == stored) return encoded;
  const std::vector<Type> leaves = stored.leaves();
  std::vector<Column> columns = encoded.table->columns();
  for (size_t leaf = 0; leaf < std::min(leaves.size(), rules.tensors.size()); ++leaf) {
    if (const TokenRule& rule = rules.tensors[leaf]; is_sequences(leaves[leaf], rule))
      columns[leaf].padding = {rule.dtype, rule.padding.value_or(0), rule.longest};
  }
  return {std::make_shared<const Table>(std::move(columns), stored), encoded.rows};
}

}  // namespace

Type padded_type(const Type& stored, const TokenRules& rules) {
  if (!rules.pads()) return stored;
  std::vector<Type> leaves = stored.leaves();
  for (size_t leaf = 0; leaf < std::min(leaves.size(), rules.tensors.size()); ++leaf) {
    if (const TokenRule& rule = rules.tensors[leaf]; is_sequences(leaves[leaf], rule))
      leaves[leaf] = Type::tensor(rule.dtype, {kUnknown, kUnknown});
  }
  return with_leaves(stored, leaves);
}

void check_pads(const TokenRules& rules) {
  if (rules.pads()) return;
  throw TokenError(
      fmt::format("the examples differ in length, but {}",
                  !rules.hindrance.empty()
                      ? rules.hindrance
                      : "the model does not say how to pad them, as one of from_torch_module "
                        "with axes of tokens does; pad them to one length"),
      "examples of different lengths, which the model cannot take");
}

Examples with_packed_columns(const Encoding& encoding, const Examples& raw) {
  if (!encoding.inputs || !encoding.targets) return raw;
  std::vector<Column> columns = raw.table->columns();
  const std::vector<std::string> names = names_of(raw.table->batch_type());
  bool has_changed = false;
  size_t leaf = 0;
  for (const Grouping* grouping : {&*encoding.inputs, &*encoding.targets}) {
    const std::vector<Type> leaves = grouping->type.leaves();
    for (size_t own = 0; own < leaves.size(); ++own, ++leaf) {
      const std::string& name = grouping->columns[own].front();
      if (!has_name(names, name)) continue;
      Column& column = columns[find_name(names, name)];
      if (leaves[own].dtype() != DType::kString && is_packed(column.values)) {
        with_context([&] { return column.origin; }, [&] { check_pads(encoding.tokens); });
        throw TokenError(fmt::format("{}: the examples differ in length in '{}', but the encoding "
                                     "is for {}; pad them to that",
                                     column.origin, name, leaves[own]),
                         "examples of different lengths, but the encoding is for one length");
      }
      if (leaf >= encoding.tokens.tensors.size() ||
          !is_sequences(leaves[own], encoding.tokens.tensors[leaf]) || is_packed(column.values)) {
        continue;
      }
      column.values = with_context([&] { return fmt::format("{}: '{}'", column.origin, name); },
                                   [&] { return pack_rows(column.values); });
      column.divisor.reset();
      has_changed = true;
    }
  }
  return has_changed ? Examples{std::make_shared<const Table>(std::move(columns)), raw.rows} : raw;
}

Examples with_rules(const TokenRules& rules, const Examples& encoded) {
  if (rules.tensors.empty()) return encoded;
  Examples examples = with_padding(rules, encoded);
  check_examples(rules, examples);
  return examples;
}

ClientDataPtr with_rules(const TokenRules& rules, const ClientDataPtr& encoded) {
  if (!encoded || rules.tensors.empty()) return encoded;
  ClientDataPtr clients =
      transformed(encoded, padded_type(encoded->batch_type(), rules),
                  [rules](const Examples& own, const auto&) { return with_padding(rules, own); });
  for (size_t client = 0; client < clients->size(); ++client) {
    check_interruption();
    check_examples(rules, clients->load(client), clients->id(client));
  }
  return clients;
}

void adopt_rules(Encoding& encoding, const DataRequest& request) {
  if (!request.tokens || request.tokens->tensors.empty() || !request.model_batch) return;
  const Type own = encoding.batch_type();
  const Type wanted = in_usual_order(*request.model_batch);
  const std::vector<TokenRule>& given = request.tokens->tensors;
  const size_t inputs = wanted["x"].leaf_count();
  if (given.size() != inputs + wanted["y"].leaf_count())
    throw ValueError("the model's rules for tokens do not fit its batch, {}", wanted);
  TokenRules rules{std::vector<TokenRule>(given.size()), request.tokens->hindrance};
  for (const auto& [root, start] : {std::pair{"x", size_t{0}}, {"y", inputs}}) {
    const std::vector<size_t> sources = match_leaves(own[root], wanted[root], root);
    for (size_t leaf = 0; leaf < sources.size(); ++leaf)
      rules.tensors[start + sources[leaf]] = given[start + leaf];
  }
  encoding.tokens = std::move(rules);
}

}  // namespace hansa::data::internal
