#include "hansa/data/given_examples.h"

#include <algorithm>
#include <numeric>

#include "hansa/base/interrupt.h"
#include "hansa/data/cells.h"
#include "hansa/data/grouping.h"
#include "hansa/data/packed.h"
#include "hansa/data/private_clients.h"
#include "hansa/data/stored.h"
#include "hansa/data/tokens.h"

namespace hansa::data {
namespace {

using Names = std::vector<std::string>;

constexpr internal::StoredRules kRules{.remedy = "NaN is no input; fill it in, and give a mask"};

std::string place_of(const std::string& origin, const Names& ids, size_t client) {
  return ids.empty() ? origin : fmt::format("{}: client {}", origin, internal::quote(ids[client]));
}

/// Throws unless all the tensors have a row for each example.
Type batch_type_of(const Value& examples) {
  const Type type = type_of(examples);
  std::vector<Type> leaves = type.leaves();
  const Names paths = leaf_paths(type);
  int64_t size = 0;
  for (size_t index = 0; index < leaves.size(); ++index) {
    const Shape shape = leaves[index].shape();
    if (shape.rank() < 1)
      throw ValueError("{} is a scalar, but needs a row for each example", paths[index]);
    if (index == 0) size = shape[0];
    if (shape[0] != size) {
      throw ValueError("{} has {} examples, in the shape {}, but {} has {}", paths[index], shape[0],
                       shape, paths.front(), size);
    }
    leaves[index] = Type::tensor(leaves[index].dtype(), shape.with_dim(0, kUnknown));
  }
  for (const Field& field : type.fields()) {
    if (field.type.leaf_count() == 0) throw ValueError("{} has no arrays", field.name);
  }
  return in_usual_order(with_leaves(type, leaves));
}

/// A client's tensors, in the order of those of `wanted`'s `x` and `y`, and then any weights.
std::vector<Tensor> arranged(const Value& examples, const Type& wanted, const std::string& whose) {
  const Type own = batch_type_of(examples);
  std::vector<Tensor> tensors;
  for (const std::string root : {"x", "y"}) {
    const std::vector<Tensor> leaves = flatten(examples[root], own[root]);
    for (const size_t leaf : match_leaves(own[root], wanted[root], root, whose))
      tensors.push_back(leaves[leaf]);
  }
  if (own.size() == 2) return tensors;
  if (!own["w"].is_tensor() || own["w"].shape().slice(1).elements() != 1)
    throw ValueError("expected one weight for each example, got {}", own["w"]);
  tensors.push_back(examples["w"].tensor());
  return tensors;
}

/// A struct around one tensor says nothing, and a stack of layers takes none.
Type without_wrappers(const Type& batch) {
  std::vector<Field> fields = batch.fields();
  for (Field& field : fields) {
    if (field.type.leaf_count() == 1) field.type = field.type.leaves().front();
  }
  return Type::structure(std::move(fields));
}

DType common_dtype(DType first, DType second) {
  if (first == second) return first;
  return is_floating(first) || is_floating(second) ? DType::kFloat64 : DType::kInt64;
}

bool has_any_length(const Type& leaf) { return leaf.shape() == Shape{kUnknown, kUnknown}; }

/// Whether the two differ in a length that the model leaves open.
bool lengths_differ(const Type& train, const Type& test, const Type& model) {
  const std::vector<Type> wanted = in_usual_order(model).leaves();
  const std::vector<Type> first = train.leaves();
  const std::vector<Type> second = test.leaves();
  for (size_t leaf = 0; leaf < std::min({wanted.size(), first.size(), second.size()}); ++leaf) {
    if (has_any_length(wanted[leaf]) && first[leaf].shape() != second[leaf].shape()) return true;
  }
  return false;
}

/// The first packed sequence whose length is not that of the first example's.
std::string place_of_other_length(const PooledExamples& train,
                                  const std::optional<PooledExamples>& test) {
  const TablePtr first = train.split(false).table;
  for (const TablePtr& table : {first, test ? test->split(false).table : first}) {
    for (const Column& column : table->columns()) {
      const Column* own = first->find(column.name);
      if (own == nullptr || !internal::is_packed(own->values)) continue;
      const int64_t usual = internal::packed_length(own->values.data<std::string>()[0]);
      for (int64_t row = 0; row < table->size(); ++row) {
        if (internal::packed_length(column.values.data<std::string>()[row]) != usual)
          return column.place(row);
      }
    }
  }
  return "data";
}

/// For examples whose sequences are packed, and so are strings until the rules are applied.
DataRequest for_packed(DataRequest request) {
  const Type batch = in_usual_order(request.model_batch.value());
  std::vector<Type> leaves = batch.leaves();
  for (Type& leaf : leaves) {
    if (has_any_length(leaf)) leaf = Type::tensor(DType::kString, {kUnknown});
  }
  request.model_batch = with_leaves(batch, leaves);
  if ((*request.model_batch)["y"] != batch["y"]) request.model_classes.reset();
  return request;
}

void check_apart(const RawData& raw, const ClientDataPtr& train, const DataRequest& request) {
  if (!request.is_private || !internal::overlap(raw, raw.test.clients, train)) return;
  throw ValueError(
      "test: these examples belong to clients that also train, and their metrics would get no "
      "noise; test on other clients' examples or, if these need no protection, give them as one "
      "(x, y)");
}

}  // namespace

PooledExamples::PooledExamples(const GivenExamples& given, const std::optional<Type>& model_batch)
    : PooledExamples(given, model_batch, false) {}

PooledExamples::PooledExamples(const GivenExamples& given, const std::optional<Type>& wanted,
                               bool exactly, bool packs)
    : origin_(given.origin), bounds_{0} {
  // Nobody knows yet whether a run on them will be private.
  const internal::HiddenCells hidden;
  if (given.values.empty()) throw ValueError("{}: there are no clients", origin_);
  std::vector<size_t> order(given.values.size());
  std::iota(order.begin(), order.end(), size_t{0});
  if (!given.ids.empty()) {
    std::ranges::sort(
        order, {}, [&](size_t client) -> const auto& { return given.ids[client]; });
    for (const size_t client : order) ids_.push_back(given.ids[client]);
    if (const auto twice = std::ranges::adjacent_find(ids_); twice != ids_.end())
      throw ValueError("{}: two clients have the id {}", origin_, internal::quote(*twice));
    if (ids_.front().empty()) throw ValueError("{}: a client's id is empty", origin_);
  }

  std::optional<Type> structure;
  if (wanted) structure = exactly ? *wanted : without_wrappers(in_usual_order(*wanted));
  std::string whose = exactly ? "the training data's" : "the model's";
  std::string first;
  Names paths;
  std::vector<TensorSpec> specs;
  std::vector<std::vector<Tensor>> clients(order.size());
  const auto add = [&](const Value& examples, std::vector<Tensor>& tensors, size_t client) {
    const Type own = batch_type_of(examples);
    if (flatten(examples, own).front().shape()[0] == 0) return;
    const std::string name = ids_.empty() ? "" : "client " + internal::quote(ids_[client]) + "'s";
    if (!structure) {
      structure = without_wrappers(own);
      whose = name;
    }
    tensors = arranged(examples, *structure, whose);
    if (wanted && !exactly && own.size() == 3) check_takes_weights(*wanted);
    if (exactly && own.size() < structure->size())
      tensors.push_back(Tensor::full(DType::kFloat32, {tensors[0].shape()[0]}, 1));
    if (specs.empty()) {
      std::vector<Field> fields = {{"x", (*structure)["x"]}, {"y", (*structure)["y"]}};
      if ((exactly ? *structure : own).size() == 3)
        fields.push_back({"w", Type::tensor(DType::kFloat32, {kUnknown})});
      structure = Type::structure(std::move(fields));
      paths = leaf_paths(*structure);
      first = exactly ? whose : name;
    }
    if (tensors.size() != paths.size()) {
      throw ValueError("it has {0}weights, but {1} examples have {2}", own.size() == 3 ? "" : "no ",
                       first, own.size() == 3 ? "none" : "them");
    }
    const std::vector<Type> leaves = structure->leaves();
    for (size_t leaf = 0; leaf < tensors.size(); ++leaf) {
      const bool is_weight = paths[leaf] == "w";
      const Shape shape = is_weight ? Shape() : tensors[leaf].shape().slice(1);
      const Shape needed = leaves[leaf].shape().slice(1);
      const auto fail = [&](const std::string& other, const Shape& expected) {
        throw ValueError("{0} has the shape {1} for each example, but {2} {0} has {3}", paths[leaf],
                         shape, other, expected);
      };
      const bool is_packed = internal::is_packed(tensors[leaf]);
      if (wanted && has_any_length(leaves[leaf]) && (is_packed || shape.rank() == 1)) {
        if (specs.size() == leaf) specs.push_back({leaves[leaf].dtype(), shape});
        packs = packs || is_packed || shape != specs[leaf].shape;
        continue;
      }
      if (is_packed && wanted && leaves[leaf].dtype() != DType::kString) {
        throw ValueError(
            "the examples differ in the length of {0}, but {1} {0} has the shape {2}; pad them to "
            "that",
            paths[leaf], whose, needed);
      }
      if (wanted && !rearrangement(shape, needed)) fail(whose, needed);
      const bool is_set = wanted || is_weight;
      if (specs.size() == leaf)
        specs.push_back(
            {is_set ? leaves[leaf].dtype() : tensors[leaf].dtype(), exactly ? needed : shape});
      if (!is_set) specs[leaf].dtype = common_dtype(specs[leaf].dtype, tensors[leaf].dtype());
      if (rearrangement(shape, specs[leaf].shape).value_or(Rearrangement::kChannelsFirst) ==
          Rearrangement::kChannelsFirst) {
        fail(first, specs[leaf].shape);
      }
    }
  };
  for (size_t client = 0; client < order.size(); ++client) {
    with_context([&] { return place_of(origin_, ids_, client); },
                 [&] { add(given.values[order[client]], clients[client], client); });
    bounds_.push_back(bounds_.back() +
                      (clients[client].empty() ? 0 : clients[client][0].shape()[0]));
  }
  if (!structure || specs.empty()) throw ValueError("{}: there are no examples", origin_);

  const auto owners = std::make_shared<const std::pair<Names, std::vector<int64_t>>>(ids_, bounds_);
  std::vector<Column> columns;
  for (size_t leaf = 0; leaf < specs.size(); ++leaf) {
    const bool is_packed = packs && has_any_length(structure->leaves()[leaf]);
    const auto [dtype, shape] = is_packed ? TensorSpec{DType::kString, {}} : specs[leaf];
    Tensor all(dtype, Shape{bounds_.back()}.concat(shape));
    for (size_t client = 0; client < clients.size(); ++client) {
      check_interruption();
      if (clients[client].empty()) continue;
      Column own{paths[leaf], clients[client][leaf], std::nullopt,
                 place_of(origin_, ids_, client) + ": " + paths[leaf]};
      if (is_packed && !internal::is_packed(own.values)) {
        own.values = with_context([&] { return own.origin; },
                                  [&] { return internal::pack_rows(own.values); });
      }
      std::vector<int64_t> rows(own.values.shape()[0]);
      std::iota(rows.begin(), rows.end(), int64_t{0});
      const Column* const only = &own;
      const Tensor values = paths[leaf] == "w"
                                ? internal::take_weights(own, rows, kRules)
                                : internal::take_stored({&only, 1}, rows, dtype, shape, kRules);
      copy_elements(values, 0, all, bounds_[client] * shape.elements(), values.size());
    }
    const auto locate = [origin = origin_, owners, path = paths[leaf]](int64_t row) {
      const auto& [ids, bounds] = *owners;
      const size_t client = std::ranges::upper_bound(bounds, row) - bounds.begin() - 1;
      return fmt::format("{}: {}: example {}", place_of(origin, ids, client), path,
                         row - bounds[client]);
    };
    columns.push_back({paths[leaf], std::move(all), std::nullopt, origin_, locate});
  }
  table_ = std::make_shared<const Table>(std::move(columns), *structure);
}

PooledExamples PooledExamples::like(const Type& batch_type) const {
  return batch_type == this->batch_type() ? *this : PooledExamples(given(), batch_type, true);
}

PooledExamples PooledExamples::packed(const Type& model_batch) const {
  return {given(), model_batch, false, true};
}

bool PooledExamples::has_packed() const {
  return std::ranges::any_of(table_->columns(), internal::is_packed, &Column::values);
}

GivenExamples PooledExamples::given() const {
  GivenExamples given{origin_, ids_};
  for (size_t client = 0; client + 1 < bounds_.size(); ++client) {
    std::vector<Tensor> views;
    for (const Column& column : table_->columns())
      views.push_back(column.values.rows(bounds_[client], bounds_[client + 1] - bounds_[client]));
    given.values.push_back(unflatten(views, batch_type()));
  }
  return given;
}

RawSplit PooledExamples::split(bool as_columns) const {
  RawSplit split{table_};
  if (as_columns) {
    std::vector<Column> columns = table_->columns();
    const Names names = usual_columns(batch_type());
    for (size_t index = 0; index < names.size(); ++index) columns[index].name = names[index];
    split.table = std::make_shared<const Table>(std::move(columns));
  }
  if (!ids_.empty())
    split.clients = partitioned(split.table, {all_examples(table_).rows, bounds_}, ids_);
  return split;
}

namespace {

Federation federate_as_held(const PooledExamples& train, const std::optional<PooledExamples>& test,
                            const DataRequest& request) {
  const Type& batch = train.batch_type();
  RawData raw{.train = train.split(true), .origin = "data"};
  if (test && request.with_test) raw.test = test->like(batch).split(true);
  check_apart(raw, raw.train.clients, request);

  const Names names = usual_columns(batch);
  const bool as_given = request.model_batch.has_value();
  const Type& labels = batch["y"];
  if (request.keeps_secrets() && !request.encoding && !as_given && labels.is_tensor() &&
      labels.dtype() == DType::kString) {
    throw ValueError(
        "data: a private run takes no names of classes from its clients; give y as their numbers, "
        "or list the `classes` in hansa.data.from_table");
  }
  size_t next = 0;
  const auto grouping = [&](const Type& type) {
    Grouping made{type};
    while (made.columns.size() < type.leaf_count()) made.columns.push_back({names[next++]});
    return made;
  };
  const Grouping x = grouping(batch["x"]);
  const Grouping y = grouping(batch["y"]);
  raw.roles.features = x.all_columns();
  if (as_given || x.type.is_struct()) raw.roles.inputs = x;
  if (as_given || y.type.is_struct()) {
    raw.roles.targets = y;
  } else {
    raw.roles.label = y.columns.front().front();
  }
  if (next < names.size()) raw.roles.weight = names[next];
  return federate(raw, {.public_test = true, .as_given = as_given}, request);
}

}  // namespace

Federation federate(const PooledExamples& train, const std::optional<PooledExamples>& test,
                    const DataRequest& request) {
  if (!request.model_batch) return federate_as_held(train, test, request);
  const Type& model = *request.model_batch;
  const bool differ = train.has_packed() ||
                      (test && (test->has_packed() ||
                                lengths_differ(train.batch_type(), test->batch_type(), model)));
  const bool is_open =
      request.encoding
          ? std::ranges::any_of(request.encoding->batch_type().leaves(), has_any_length)
          : request.is_sample && request.tokens && request.tokens->pads();
  if (!differ && !is_open) return federate_as_held(train, test, request);
  const PooledExamples own = train.has_packed() ? train : train.packed(model);
  const std::optional<PooledExamples> held =
      test && !test->has_packed() ? test->packed(model) : test;
  if (request.tokens) {
    with_context([&] { return place_of_other_length(own, held); },
                 [&] { internal::check_pads(*request.tokens); });
  }
  return federate_as_held(own, held, for_packed(request));
}

void replace_test(Federation& federation, const PooledExamples& test, const DataRequest& request) {
  const RawData raw{.test = test.like(federation.train->batch_type()).split(false)};
  check_apart(raw, federation.train, request);
  internal::check_target_classes(federation.encoding, request, all_examples(raw.test.table));
  const Examples all = all_examples(raw.test.table);
  federation.test =
      internal::as_test(raw.test.clients, internal::with_rules(federation.encoding.tokens, all));
  federation.test_has_clients = raw.test.clients != nullptr;
}

}  // namespace hansa::data
