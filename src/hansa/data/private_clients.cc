#include "hansa/data/private_clients.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "hansa/data/cells.h"
#include "hansa/formats/json_document.h"

namespace hansa::data::internal {
namespace {

using Names = std::vector<std::string>;

class HidingClients : public ClientData {
 public:
  explicit HidingClients(ClientDataPtr source) : source_(std::move(source)) {}

  size_t size() const override { return source_->size(); }
  std::string id(size_t client) const override { return source_->id(client); }
  const Type& batch_type() const override { return source_->batch_type(); }
  int64_t size_hint(size_t client) const override { return source_->size_hint(client); }
  Examples load(size_t client) const override {
    const HiddenCells hidden;
    return source_->load(client);
  }

 private:
  ClientDataPtr source_;
};

std::string toml_key(const std::string& name) {
  const bool is_bare = !name.empty() && std::ranges::all_of(lowercase(name), [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '_' ||
           letter == '-';
  });
  return is_bare ? name : hansa::internal::quote_json(name);
}

/// Whether every label that is there is a whole number from 0, and below `count`.
bool has_numbered_labels(const Encoding& outline, int64_t count, const Pass& pass) {
  bool fits = true;
  pass([&](const Examples& examples) {
    const Column& labels = column_of(*examples.table, Feature{.name = outline.label_column});
    fits = fits && std::ranges::all_of(examples.rows.values<int64_t>(), [&](int64_t row) {
             const std::string text = text_at(labels, row);
             const double label = parse_number(text).value_or(-1);
             return marks_missing(text) || (label >= 0 && label < static_cast<double>(count) &&
                                            label == std::floor(label));
           });
  });
  return fits;
}

/// Each is an example line of TOML.
Names undeclared_keys(const Encoding& outline, const RawData& raw, const Preparation& preparation,
                      const DataRequest& request, const Pass& pass) {
  Names keys;
  const bool lacks_classes =
      outline.classes.empty() && !outline.targets && !request.regression.value_or(false);
  if (outline.features.front().kind == Feature::Kind::kCharacters) {
    if (lacks_classes) keys.emplace_back(R"(classes = ["a", "b", " ", "\n"]  # every character)");
    if (raw.sequence_length == 0 && !preparation.shape)
      keys.emplace_back("shape = [80]  # the most characters in an example");
    return keys;
  }
  if (lacks_classes && !request.model_classes) {
    keys.push_back(fmt::format(R"(classes = ["...", "..."]  # the values of {}, or their number)",
                               quote(outline.label_column)));
  } else if (lacks_classes && !trusts_model(outline, raw, request) &&
             !has_numbered_labels(outline, *request.model_classes, pass)) {
    keys.push_back(
        fmt::format(R"(classes = ["...", "..."]  # the values of {}, which are not just 0 to {})",
                    quote(outline.label_column), *request.model_classes - 1));
  }
  for (const Feature& feature : outline.features) {
    if (feature.kind == Feature::Kind::kCategory && feature.categories.empty())
      keys.push_back(fmt::format(R"(categories.{} = ["...", "..."])", toml_key(feature.name)));
  }
  return keys;
}

bool share_a_client(const ClientData& first, const ClientData& second) {
  std::unordered_set<std::string> ids;
  for (size_t client = 0; client < first.size(); ++client) ids.insert(first.id(client));
  for (size_t client = 0; client < second.size(); ++client) {
    if (ids.contains(second.id(client))) return true;
  }
  return false;
}

bool is_copy(const Table& test, const Table& train) {
  return std::ranges::all_of(test.columns(), [&](const Column& column) {
    const Column* other = train.find(column.name);
    return other != nullptr && identical(column.values, other->values);
  });
}

}  // namespace

void check_declared(const Encoding& outline, const RawData& raw, const Preparation& preparation,
                    const DataRequest& request, const Pass& pass) {
  if (preparation.standardize || preparation.missing > Missing::kZero) {
    throw ValueError(
        "{}: `{}` would take figures from all clients' data, which would bypass the privacy noise; "
        "remove it, or set `public_encoding` to an encoding that was made from public data",
        raw.origin, preparation.standardize ? "standardize" : "missing");
  }
  const Names keys = undeclared_keys(outline, raw, preparation, request, pass);
  if (keys.empty()) return;
  Names tops;
  for (const std::string& line : keys) {
    std::string top = line.substr(0, line.find_first_of(" ."));
    if (tops.empty() || tops.back() != top) tops.push_back(std::move(top));
  }
  throw ValueError(
      "{}: a private run takes nothing from its clients' cells, since the model's shape and "
      "encoding.json would show it. Declare data.{} by adding this to [data], with values that are "
      "known without looking at the clients:\n  {}\nOr set data.public_encoding to the "
      "encoding.json of a run on public data",
      raw.origin, join(tops, " and data."), join(keys, "\n  "));
}

bool lists_labels(const Encoding& encoding) {
  return encoding.label == Encoding::Label::kName || encoding.label == Encoding::Label::kCharacters;
}

std::vector<std::string> describe_unlisted(const Encoding& encoding, const Pass& pass) {
  struct Tally {
    size_t count = 0;
    std::string first;

    void add(const Column& column, const std::vector<int64_t>& rows) {
      if (count == 0 && !rows.empty())
        first = fmt::format("{}: {}", column.place(rows[0]), quote(text_at(column, rows[0])));
      count += rows.size();
    }
  };
  Tally labels;
  std::vector<Tally> features(encoding.features.size());
  pass([&](const Examples& examples) {
    if (lists_labels(encoding)) {
      const Tensor kept = listed_examples(encoding, examples).rows;
      std::vector<int64_t> lost;
      std::ranges::set_difference(examples.rows.values<int64_t>(), kept.values<int64_t>(),
                                  std::back_inserter(lost));
      labels.add(column_of(*examples.table, encoding.label_column), lost);
    }
    for (size_t index = 0; index < features.size(); ++index) {
      const Feature& feature = encoding.features[index];
      if (feature.kind == Feature::Kind::kCategory)
        features[index].add(column_of(*examples.table, feature),
                            unlisted_rows(encoding, feature, examples));
    }
  });
  Names notes;
  const auto note = [&](const Tally& tally, std::string_view what) {
    if (tally.count > 0)
      notes.push_back(fmt::format("{}: {}, from {}", what, tally.count, tally.first));
  };
  note(labels, "examples that `classes` leaves out");
  for (const Tally& tally : features) note(tally, "cells that `categories` does not list");
  return notes;
}

bool overlap(const RawData& raw, const ClientDataPtr& test, const ClientDataPtr& train) {
  if (test && train && share_a_client(*test, *train)) return true;
  if (raw.test.table && raw.train.table) return is_copy(*raw.test.table, *raw.train.table);
  return raw.test.clients && raw.train.clients &&
         share_a_client(*raw.test.clients, *raw.train.clients);
}

ClientDataPtr with_hidden_cells(ClientDataPtr clients) {
  return clients ? std::make_shared<HidingClients>(std::move(clients)) : nullptr;
}

}  // namespace hansa::data::internal
