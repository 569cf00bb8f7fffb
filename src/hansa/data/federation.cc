#include "hansa/data/federation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"
#include "hansa/data/cells.h"
#include "hansa/data/fitting.h"
#include "hansa/data/given_encoding.h"
#include "hansa/data/given_examples.h"
#include "hansa/data/grouping.h"
#include "hansa/data/private_clients.h"
#include "hansa/data/tokens.h"
#include "hansa/data/unlabelled.h"

namespace hansa::data {
namespace {

using internal::Pass;

Pass pass_over(const ClientDataPtr& clients) {
  return [=](const auto& visit) {
    for (size_t client = 0; client < clients->size(); ++client) {
      check_interruption();
      visit(clients->load(client));
    }
  };
}

ClientDataPtr filtered(const ClientDataPtr& clients, Transform filter) {
  return transformed(clients, clients->batch_type(), std::move(filter));
}

/// Examples that belong to clients, or else are a pool.
struct Split {
  ClientDataPtr clients;
  /// All of them, if they are in memory.
  Examples pool;

  explicit operator bool() const { return clients || pool.table; }

  Pass pass() const {
    if (!pool.table) return pass_over(clients);
    return [all = pool](const auto& visit) { visit(all); };
  }

  /// Every client stays, even if none of its examples does.
  void keep(const std::function<Examples(const Examples&)>& choose) {
    if (pool.table) pool = choose(pool);
    if (clients)
      clients = filtered(clients, [=](const Examples& own, const auto&) { return choose(own); });
  }
};

/// Reads all of a lazy source, and forgets its own clients.
RawSplit pooled(const RawSplit& raw) {
  if (!raw || raw.table) return raw;
  std::vector<Examples> parts;
  pass_over(raw.clients)([&](const Examples& examples) { parts.push_back(examples); });
  return {concatenate(parts)};
}

/// With its test examples among the others.
RawData merged(RawData raw) {
  if (!raw.test)
    throw ValueError("{}: it has no test examples of its own; remove `merge_test`", raw.origin);
  const std::array parts = {all_examples(pooled(raw.train).table),
                            all_examples(pooled(raw.test).table)};
  raw.train = {concatenate(parts)};
  raw.test = {};
  return raw;
}

bool has_client_column(const RawSplit& raw, const Roles& roles) {
  return !roles.client.empty() &&
         internal::has_name(internal::names_of(raw.batch_type()), roles.client);
}

/// Groups by the clients' column, where there is one, and drops incomplete examples if asked to.
Split arrange(RawSplit raw, const Roles& roles, const Encoding& outline) {
  if (!raw) return {};
  if (has_client_column(raw, roles)) {
    raw.table = pooled(raw).table;
    raw.clients = grouped(raw.table, internal::column_of(*raw.table, roles.client).name);
  }
  Split split{raw.clients};
  if (raw.table) split.pool = all_examples(raw.table);
  if (outline.missing == Missing::kDrop)
    split.keep(
        [outline](const Examples& all) { return internal::complete_examples(outline, all); });
  return split;
}

/// Cuts examples in two, and always leaves some to train on.
struct TestCut {
  double fraction = 0;
  uint64_t key = 0;
  /// Text is tested on its end, since neighbouring sequences have much in common.
  bool takes_last = false;

  Examples operator()(const Examples& examples, std::string_view id, bool gives_test) const {
    const int64_t size = examples.rows.shape()[0];
    if (size == 0) return examples;
    Random random(derive_key(key, id));
    // Rounding to the nearest would leave a population of small clients without any test.
    const double share = fraction * static_cast<double>(size);
    const bool is_lucky = static_cast<double>(random.below(1 << 30)) < share * (1 << 30);
    const int64_t count = std::min<int64_t>(share >= 1 ? std::llround(share) : is_lucky, size - 1);
    Tensor rows = examples.rows.clone();
    if (!takes_last) random.shuffle(rows.mutable_values<int64_t>());
    rows = gives_test ? rows.rows(size - count, count) : rows.rows(0, size - count);
    std::sort(rows.mutable_data<int64_t>(), rows.mutable_data<int64_t>() + rows.size());
    return {examples.table, std::move(rows)};
  }
};

/// What a partition goes by, for each of `pool`.
std::vector<int32_t> labels_to_deal_by(const Encoding& encoding, const Examples& pool,
                                       const Preparation& preparation) {
  const std::span rows = pool.rows.values<int64_t>();
  std::vector<int32_t> labels(rows.size());
  if (encoding.targets && !preparation.partition_ignores_labels) {
    throw ValueError(
        "`partition` deals by one label for each example, but y is {}; use the kind \"iid\" or "
        "\"quantity_skew\", or a `client_column`",
        encoding.targets->type);
  }
  if (encoding.label == Encoding::Label::kCharacters || encoding.targets) return labels;
  const Tensor y = internal::encode_labels(encoding, pool);
  if (y.dtype() == DType::kInt32) {
    for (size_t at = 0; at < rows.size(); ++at) labels[at] = y.data<int32_t>()[rows[at]];
    return labels;
  }
  std::vector<float> sorted;
  for (const int64_t row : rows) sorted.push_back(y.data<float>()[row]);
  std::sort(sorted.begin(), sorted.end());
  for (size_t at = 0; at < rows.size(); ++at) {
    const auto below = std::lower_bound(sorted.begin(), sorted.end(), y.data<float>()[rows[at]]);
    labels[at] = static_cast<int32_t>(10 * (below - sorted.begin()) / std::ssize(sorted));
  }
  return labels;
}

/// `partition` numbers the examples of `pool`, not the rows of its table.
ClientDataPtr deal(const Examples& pool, Partition partition) {
  const std::span rows = pool.rows.values<int64_t>();
  for (int64_t& row : partition.rows.mutable_values<int64_t>()) {
    if (row < 0 || row >= std::ssize(rows)) throw ValueError("there is no example {} to deal", row);
    row = rows[row];
  }
  return partitioned(pool.table, std::move(partition));
}

std::vector<size_t> choose_validation(const ClientData& clients, const Preparation& preparation,
                                      uint64_t key) {
  std::vector<size_t> chosen;
  if (!preparation.validation_ids.empty()) {
    std::set<std::string> wanted(preparation.validation_ids.begin(),
                                 preparation.validation_ids.end());
    for (size_t client = 0; client < clients.size(); ++client) {
      if (wanted.erase(clients.id(client)) > 0) chosen.push_back(client);
    }
    if (!wanted.empty()) {
      throw ValueError("there is no client {} to hold out for validation",
                       internal::quote(*wanted.begin()));
    }
  } else if (preparation.validation_clients.value_or(0) > 0 ||
             preparation.validation_fraction > 0) {
    const double share = preparation.validation_fraction * static_cast<double>(clients.size());
    const size_t count =
        preparation.validation_clients.value_or(std::max<int64_t>(std::llround(share), 1));
    chosen.resize(clients.size());
    std::iota(chosen.begin(), chosen.end(), size_t{0});
    Random(key).shuffle(std::span(chosen));
    chosen.resize(std::min(count, clients.size()));
    std::sort(chosen.begin(), chosen.end());
  }
  if (chosen.size() == clients.size()) {
    throw ValueError("validation would hold out all {} clients, and leave none to train",
                     clients.size());
  }
  return chosen;
}

/// Moves some of `train`'s clients to the result.
ClientDataPtr hold_out(ClientDataPtr& train, const Preparation& preparation, uint64_t key) {
  std::vector<size_t> held = choose_validation(*train, preparation, key);
  if (held.empty()) return nullptr;
  std::vector<size_t> kept;
  for (size_t client = 0; client < train->size(); ++client) {
    if (!std::binary_search(held.begin(), held.end(), client)) kept.push_back(client);
  }
  ClientDataPtr validation = subset(train, std::move(held));
  train = subset(train, std::move(kept));
  return validation;
}

/// The clients with their examples encoded: now into `table`, or if that is null, on each load.
ClientDataPtr encoded(const ClientDataPtr& clients, const TablePtr& table,
                      const std::shared_ptr<const Encoding>& encoding) {
  if (!clients) return nullptr;
  return transformed(clients, encoding->batch_type(), [=](const Examples& raw, const auto&) {
    return table ? Examples{table, raw.rows} : encode(*encoding, raw);
  });
}

ClientDataPtr without_empty_clients(const ClientDataPtr& clients) {
  std::vector<size_t> kept;
  for (size_t client = 0; client < clients->size(); ++client) {
    if (clients->load(client).rows.size() > 0) kept.push_back(client);
  }
  return kept.empty() ? nullptr : subset(clients, std::move(kept));
}

/// The sizes are fixed, and so is the order of an evaluation's sums.
ClientDataPtr in_pieces(const Examples& pool) {
  constexpr int64_t kPiece = 250;
  const int64_t size = pool.rows.shape()[0];
  return size == 0 ? nullptr : deal(pool, partition_in_order(size, (size + kPiece - 1) / kPiece));
}

void check_preparation(const Preparation& preparation, const RawData& raw) {
  for (const double share :
       {preparation.test_fraction.value_or(0), preparation.validation_fraction}) {
    if (!(share >= 0 && share < 1)) {
      throw ValueError("a share to hold out must be at least 0 and below 1, got {}", share);
    }
  }
  if ((preparation.test_at_clients || preparation.merge_test) &&
      !(preparation.partition && preparation.test_fraction > 0)) {
    throw ValueError(
        "`{}` needs a `partition` that deals the examples, and a `test_fraction` above 0",
        preparation.merge_test ? "merge_test" : "test_at_clients");
  }
  if (!(preparation.divide_by.value_or(1) > 0)) throw ValueError("`divide_by` must be positive");
  if (std::set(preparation.classes.begin(), preparation.classes.end()).size() <
      preparation.classes.size()) {
    throw ValueError("`classes` lists a class twice");
  }
  for (const auto& [name, values] : preparation.categories) {
    if (values.empty() || std::set(values.begin(), values.end()).size() < values.size())
      throw ValueError("`categories` must list some values for '{}', and each only once", name);
  }
  if (!preparation.partition && !raw.train.clients && raw.roles.client.empty()) {
    throw ValueError(
        "its examples belong to no clients; deal them with a `partition` such as {{ kind = "
        "\"iid\", "
        "clients = 10 }} or, if a column says whose they are, set `client_column`");
  }
  if (raw.train.table && raw.train.table->size() == 0) throw ValueError("it has no examples");
}

/// With what the declared categories and a given encoding say of the columns.
Roles completed(Roles roles, const Preparation& preparation, const DataRequest& request) {
  for (const auto& entry : preparation.categories) roles.categorical.push_back(entry.first);
  if (roles.inputs && roles.features.empty()) roles.features = roles.inputs->all_columns();
  if (request.encoding) {
    internal::complete_roles(roles, *request.encoding);
  } else if (request.model_batch) {
    internal::complete_roles(roles, *request.model_batch);
    if (roles.inputs) roles.features = roles.inputs->all_columns();
  }
  return roles;
}

/// For private clients, on whose slips a run must neither stop nor report.
Encoding lenient(Encoding encoding, const Preparation& preparation) {
  encoding.ignore_unknown = preparation.ignore_unknown.value_or(true);
  encoding.any_spelling = true;
  return encoding;
}

/// A fault here would tell of one client, so what the encoding does not list is left out.
void keep_listed(Split& all, const Encoding& encoding, const RawData& raw,
                 const DataRequest& request, std::vector<std::string>& warnings) {
  if (request.is_preview) warnings = internal::describe_unlisted(encoding, all.pass());
  if (!internal::lists_labels(encoding)) return;
  all.keep([encoding](const Examples& own) { return internal::listed_examples(encoding, own); });
  if (request.is_preview) return;
  if (all.pool.table && all.pool.rows.size() == 0) {
    throw ValueError("{}: no example fits the `classes`; 'hansa data' shows why", raw.origin);
  }
  warnings.emplace_back(
      "data.classes: a private run leaves out any example that these do not cover, and does not "
      "say how many; 'hansa data' does");
}

/// The source's test examples, unless exact metrics on them would tell of private clients.
Split test_of(const RawData& raw, const Split& all, const Encoding& encoding,
              const Preparation& preparation, const DataRequest& request,
              std::vector<std::string>& warnings) {
  if (preparation.test_fraction) return {};
  Split test = arrange(raw.test, raw.roles, encoding);
  if (!request.is_private || preparation.public_test ||
      !internal::overlap(raw, test.clients, all.clients))
    return test;
  const std::string problem = fmt::format(
      "{}: the test examples belong to clients that also train, and their metrics would get no "
      "noise",
      raw.origin);
  constexpr std::string_view kRemedy =
      "test on other clients' examples, or set `public_test = true` if these need no protection";
  if (raw.test_is_named) throw ValueError("{}; {}", problem, kRemedy);
  warnings.push_back(fmt::format("{}, so they are not used; {}", problem, kRemedy));
  return {};
}

Federation split_and_encode(const RawData& raw, const Preparation& preparation,
                            const DataRequest& request) {
  const auto origin = [&] { return raw.origin; };
  Encoding encoding = with_context(origin, [&] {
    check_preparation(preparation, raw);
    const Encoding outline = internal::outline_encoding(raw, preparation, request);
    if (request.model_batch && !outline.weight_column.empty())
      check_takes_weights(*request.model_batch);
    return request.encoding ? internal::adopt_encoding(outline, raw, preparation, request)
                            : outline;
  });
  Split all = arrange(preparation.partition ? pooled(raw.train) : raw.train, raw.roles, encoding);
  if (all.pool.table && all.pool.rows.size() == 0) {
    throw ValueError("{}: every example has a missing value, so none is left", raw.origin);
  }
  const bool fits = !request.encoding;
  if (fits) {
    if (request.keeps_secrets())
      internal::check_declared(encoding, raw, preparation, request, all.pass());
    internal::fit_vocabulary(encoding, raw, preparation, request, all.pass());
    if (request.is_private) encoding = lenient(encoding, preparation);
  }
  with_context(origin, [&] { internal::check_model_classes(encoding, request); });
  std::vector<std::string> warnings;
  if (request.is_private) keep_listed(all, lenient(encoding, preparation), raw, request, warnings);

  const double usual_share = raw.test || request.is_private ? 0 : raw.test_fraction;
  const TestCut cut{preparation.test_fraction.value_or(usual_share),
                    derive_key(request.seed, "test"),
                    raw.text != RawData::Text::kNone && !preparation.partition};
  const bool cuts_pool = cut.fraction > 0 && preparation.partition && !preparation.test_at_clients;
  Split test = test_of(raw, all, encoding, preparation, request, warnings);
  // Without a model to say how many classes there are, the test examples may have the last of them.
  if (test && fits && encoding.label == Encoding::Label::kIndex && !request.model_classes)
    test.pass()([&](const Examples& own) { internal::add_numbered_classes(encoding, own); });
  ClientDataPtr train = all.clients;
  if (preparation.partition) {
    if (cuts_pool) test = {nullptr, cut(all.pool, "", true)};
    const Examples pool = cuts_pool ? cut(all.pool, "", false) : all.pool;
    train = deal(pool, preparation.partition(labels_to_deal_by(encoding, pool, preparation),
                                             derive_key(request.seed, "partition")));
  }
  const ClientDataPtr validation = with_context(
      origin, [&] { return hold_out(train, preparation, derive_key(request.seed, "validation")); });
  if (!cuts_pool && cut.fraction > 0) {
    test = {
        filtered(train, [=](const Examples& own, const auto& id) { return cut(own, id, true); }),
        all.pool};
    train =
        filtered(train, [=](const Examples& own, const auto& id) { return cut(own, id, false); });
  }
  if (fits) internal::fit_statistics(encoding, preparation.standardize, pass_over(train));

  const auto shared = std::make_shared<const Encoding>(
      request.is_private ? lenient(encoding, preparation) : encoding);
  const auto encode_now = [&](const Encoding& own, const Examples& pool) {
    const Examples examples = encode(own, pool);
    if (own.targets) internal::check_target_classes(own, request, examples);
    return examples.table;
  };
  const TablePtr table = all.pool.table ? encode_now(*shared, all.pool) : nullptr;
  Federation federation{.train = encoded(train, table, shared),
                        .validation = encoded(validation, table, shared),
                        .classes = encoding.classes,
                        .encoding = encoding,
                        .warnings = std::move(warnings)};
  if (!test || !request.with_test) return federation;
  if (!test.pool.table) {
    federation.test =
        encoded(test.clients, nullptr,
                cut.fraction > 0 ? shared : std::make_shared<const Encoding>(encoding));
  } else {
    federation.test = encoded(
        internal::as_test(test.clients, test.pool),
        test.pool.table == all.pool.table ? table : encode_now(encoding, test.pool), shared);
  }
  federation.test_has_clients = federation.test && test.clients;
  return federation;
}

}  // namespace

ClientDataPtr internal::as_test(const ClientDataPtr& clients, const Examples& pool) {
  return clients ? without_empty_clients(clients) : in_pieces(pool);
}

void hold_out_validation(Federation& federation, const Preparation& preparation, uint64_t seed) {
  const auto is_fitted = [](const Feature& feature) {
    return !feature.mean.empty() || !feature.fill.empty();
  };
  if (federation.validation || std::ranges::any_of(federation.encoding.features, is_fitted))
    throw ValueError(
        "this Federation is already split or scaled; give the key to the function that made it");
  federation.validation = hold_out(federation.train, preparation, derive_key(seed, "validation"));
}

Federation federate(const RawData& raw, const Preparation& preparation,
                    const DataRequest& request) {
  const internal::HiddenCells hidden(request.keeps_secrets());
  RawData own = preparation.merge_test ? merged(raw) : raw;
  own.roles = completed(raw.roles, preparation, request);
  // The rules are applied to the clients, so that an error can name one.
  DataRequest plain = request;
  TokenRules rules = plain.encoding ? std::exchange(plain.encoding->tokens, {}) : TokenRules();
  Federation federation = split_and_encode(own, preparation, plain);
  federation.encoding.tokens = std::move(rules);
  internal::adopt_rules(federation.encoding, request);
  for (ClientDataPtr* clients : {&federation.train, &federation.test, &federation.validation}) {
    *clients = internal::with_rules(federation.encoding.tokens, *clients);
    if (request.keeps_secrets()) *clients = internal::with_hidden_cells(*clients);
  }
  if (!request.keeps_secrets()) {
    std::ranges::move(internal::describe_unlabelled(federation.encoding.tokens, federation.train),
                      std::back_inserter(federation.warnings));
  }
  return federation;
}

Federation read_federation(const Source& source, const Preparation& preparation,
                           const DataRequest& request) {
  const bool with_test =
      preparation.merge_test || (request.with_test && !preparation.test_fraction);
  const internal::HiddenCells hidden(request.keeps_secrets());
  Source own = source;
  own.roles = completed(source.roles, preparation, request);
  return federate(read_source(own, {with_test}), preparation, request);
}

ClientDataPtr clients_as_stored(const RawSplit& raw, const Roles& roles) {
  const Split split = arrange(raw, roles, {});
  if (split.clients || !split) return split.clients;
  return partitioned(raw.table, partition_in_order(raw.table->size(), 1));
}

NewExamples read_new_examples(const Source& source, const Encoding& encoding, bool with_labels) {
  Source own = source;
  own.test_path.clear();
  own.roles = {.client = source.roles.client};
  internal::complete_roles(own.roles, encoding);
  const RawData data = read_source(own, {.with_labels = with_labels, .needs_clients = false});
  const Split split = arrange(data.test ? data.test : data.train, data.roles, {});
  const TablePtr& whole = split.pool.table;

  NewExamples result;
  std::vector<Examples> parts;
  int64_t read = 0;
  const auto add = [&](const Examples& examples) {
    const bool drops = encoding.missing == Missing::kDrop;
    parts.push_back(encode(
        encoding, drops ? internal::complete_examples(encoding, examples, with_labels) : examples,
        with_labels));
    for (const int64_t row : parts.back().rows.values<int64_t>()) {
      result.positions.push_back(read + row);
    }
    read += examples.table->size();
  };
  std::vector<std::string> ids;
  std::vector<int32_t> owner_by_position(whole ? whole->size() : 0);
  if (whole) add(split.pool);
  for (size_t client = 0; split.clients && client < split.clients->size(); ++client) {
    ids.push_back(split.clients->id(client));
    const Examples examples = split.clients->load(client);
    if (!whole) add(examples);
    owner_by_position.resize(read, static_cast<int32_t>(client));
    if (!whole) continue;
    for (const int64_t row : examples.rows.values<int64_t>()) {
      owner_by_position[row] = static_cast<int32_t>(client);
    }
  }
  if (result.positions.empty()) throw ValueError("{}: it has no complete examples", data.origin);
  result.table = concatenate(parts);
  if (!split.clients) return result;
  std::vector<int32_t> owners;
  for (const int64_t position : result.positions) {
    owners.push_back(owner_by_position[position]);
    result.client_ids.push_back(ids[owners.back()]);
  }
  Partition partition = partition_by_owner(owners, std::ssize(ids));
  result.clients = partitioned(result.table, std::move(partition), std::move(ids));
  return result;
}

}  // namespace hansa::data
