#include "hansa/program/model_file.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/data/fields.h"
#include "hansa/formats/archive.h"
#include "hansa/formats/asset_references.h"
#include "hansa/learning/constants.h"
#include "hansa/learning/model_parts.h"
#include "hansa/program/asset_places.h"
#include "hansa/program/lent_model_file.h"
#include "hansa/program/model_assets.h"
#include "hansa/program/model_bytes.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "HANSAMDL";
constexpr uint32_t kVersion = 2;
/// Up to here, a model stays one file.
constexpr int64_t kMostInnerBytes = int64_t{16} << 20;
constexpr uint64_t kHasIgnoredLabel = 1;
constexpr uint64_t kHasTokenRules = 2;

/// What an experiment needs of any model.
void check_model(const learning::Model& model) {
  data::fields_of(model.batch);
  for (const Type& leaf : model.batch.leaves()) {
    if (is_real(leaf.dtype()) || leaf.dtype() == DType::kBool || leaf.dtype() == DType::kString)
      continue;
    throw TypeError(
        "an experiment's examples are real numbers, booleans or text, but the model takes {}",
        model.batch);
  }
  const std::vector<Type> weights = model.weights.leaves();
  const std::set<std::string> names(model.weight_names.begin(), model.weight_names.end());
  if (model.weight_names.size() != weights.size() || names.size() != weights.size() ||
      names.contains("")) {
    throw TypeError("each of the model's {} weights needs a name of its own", weights.size());
  }
  for (size_t index = 0; index < weights.size(); ++index) {
    const Type& type = weights[index];
    if (type.is_tensor() && type.shape().is_static() &&
        (is_real(type.dtype()) || type.dtype() == DType::kBool)) {
      continue;
    }
    throw TypeError("the weight {:?} must be numbers of a known shape, not {}",
                    model.weight_names[index], type);
  }
  if (model.constants) learning::check_constants(*model.constants, names);
}

using namespace model_bytes;

void take_rules(std::string_view& left, const ModelAssets& assets, learning::ModelParts& parts) {
  for (auto count = take_number<uint64_t>(left); count > 0; --count) {
    const std::string name(take_text(left));
    parts.constraints.emplace(name, assets.read(take_text(left)));
  }
  std::set<std::string> unreached;
  for (auto count = take_number<uint64_t>(left); count > 0; --count)
    unreached.emplace(take_text(left));
  parts.unreached = [unreached] { return unreached; };
  const auto flags = take_number<uint64_t>(left);
  if (flags > (kHasIgnoredLabel | kHasTokenRules)) throw ValueError("it has the flags {}", flags);
  if ((flags & kHasIgnoredLabel) != 0) parts.ignored_label = take_number<int64_t>(left);
  if ((flags & kHasTokenRules) != 0) parts.tokens = data::parse_token_rules(take_text(left));
}

void add_rules(std::string& bytes, ModelAssets& assets, const learning::ModelParts& parts) {
  add_number<uint64_t>(bytes, parts.constraints.size());
  for (const auto& [name, constraint] : parts.constraints) {
    add_text(bytes, name);
    add_text(bytes, assets.write(constraint));
  }
  const auto unreached = parts.unreached ? parts.unreached() : std::set<std::string>();
  add_number<uint64_t>(bytes, unreached.size());
  for (const std::string& name : unreached) add_text(bytes, name);
  const bool has_tokens = !parts.tokens.tensors.empty();
  add_number<uint64_t>(
      bytes, (parts.ignored_label ? kHasIgnoredLabel : 0) | (has_tokens ? kHasTokenRules : 0));
  if (parts.ignored_label) add_number(bytes, *parts.ignored_label);
  if (has_tokens) add_text(bytes, to_json(parts.tokens));
}

void add_layout(std::string& bytes, const learning::Layout& layout) {
  add_list(bytes, layout.runs);
  add_list(bytes, layout.order);
  add_list(bytes, layout.shape.to_vector());
}

learning::Layout take_layout(std::string_view& left) {
  const std::vector<int64_t> runs = take_list(left);
  const std::vector<int64_t> order = take_list(left);
  return {runs, {order.begin(), order.end()}, Shape(take_list(left))};
}

void add_tensors(std::string& bytes, ModelAssets& assets, const learning::ModelParts& parts,
                 const learning::Constants& constants) {
  add_number<uint64_t>(bytes, parts.layouts.size());
  for (const learning::Layout& layout : parts.layouts) add_layout(bytes, layout);
  add_number<uint64_t>(bytes, constants.tensors.size());
  for (const auto& [name, constant] : constants.tensors) {
    add_text(bytes, name);
    add_layout(bytes, constant.layout);
    add_list(bytes, constant.shape.to_vector());
    add_text(bytes, assets.write(computation_of(constant.laid)));
  }
  add_number<uint64_t>(bytes, constants.aliases.size());
  for (const auto& [alias, name] : constants.aliases) {
    add_text(bytes, alias);
    add_text(bytes, name);
  }
}

void take_tensors(std::string_view& left, const ModelAssets& assets, learning::ModelParts& parts) {
  for (auto count = take_number<uint64_t>(left); count > 0; --count)
    parts.layouts.push_back(take_layout(left));
  auto constants = std::make_shared<learning::Constants>();
  for (auto count = take_number<uint64_t>(left); count > 0; --count) {
    learning::Constant& constant = constants->tensors[std::string(take_text(left))];
    constant.layout = take_layout(left);
    constant.shape = Shape(take_list(left));
    constant.laid = tensor_of(assets.read(take_text(left)));
  }
  for (auto count = take_number<uint64_t>(left); count > 0; --count) {
    std::string& name = constants->aliases[std::string(take_text(left))];
    name = take_text(left);
  }
  parts.constants = std::move(constants);
}

learning::Model take_model(std::string_view left, uint32_t version, const ModelAssets& assets) {
  const auto next = [&] { return assets.read(take_text(left)); };
  const Computation weights = next();
  const Computation totals = next();
  const Computation training = next();
  const Computation evaluation = next();
  const Computation finalize = next();
  learning::ModelParts parts{.batch = training.type().parameter().value_or(Type())[2],
                             .initial_weights = weights,
                             .initial_totals = totals,
                             .finalize = finalize};
  const std::string_view prediction = take_text(left);
  if (version >= 2) {
    take_rules(left, assets, parts);
    take_tensors(left, assets, parts);
  }
  parts.step = [=](bool is_training) { return is_training ? training : evaluation; };
  if (!prediction.empty()) parts.predict = [predict = assets.read(prediction)] { return predict; };
  while (!left.empty()) parts.weight_names.emplace_back(take_text(left));
  // Runs on a file of version 1 go on with the draws that they had.
  parts.keeps_draws = version >= 2;
  learning::Model model = learning::assemble_model(parts);
  check_model(model);
  return model;
}

/// Before all of it is read, since what was named by mistake may be large.
void check_is_model_file(const fs::path& path) {
  if (!fs::is_directory(path)) {
    InputFile file(path);
    std::string start(std::min<size_t>(file.size(), kMagic.size()), ' ');
    file.read(start.data(), start.size());
    if (kMagic.starts_with(start)) return;
  }
  throw ValueError(
      "{}: this is not a model file; write one in Python with "
      "hansa.learning.models.save_model_file. A run's folder or a safetensors file has only "
      "weights, and goes in model.initial_weights",
      path.string());
}

/// If its assets take more than `most_inner_bytes`, they go to `apart`.
std::string serialize(const learning::Model& model, int64_t most_inner_bytes, Assets& apart) {
  check_model(model);
  const learning::ModelParts parts = learning::take_apart(model);
  std::string bytes;
  ModelAssets assets;
  const learning::Constants constants = parts.constants ? *parts.constants : learning::Constants();
  for (const Computation& part : {parts.initial_weights, parts.initial_totals})
    add_text(bytes, assets.write(part));
  for (const bool training : {true, false}) add_text(bytes, assets.write(parts.step(training)));
  add_text(bytes, assets.write(parts.finalize));
  add_text(bytes, parts.predict ? assets.write(parts.predict()) : "");
  add_rules(bytes, assets, parts);
  add_tensors(bytes, assets, parts, constants);
  for (const std::string& name : parts.weight_names) add_text(bytes, name);
  std::string start(kMagic);
  add_number(start, kVersion);
  assets.add_list(start, most_inner_bytes, apart);
  bytes.insert(0, start);
  add_number(bytes, extend_checksum(0, bytes));
  return bytes;
}

template <typename Take>
auto or_invalid(const Take& take) {
  try {
    return take();
  } catch (const Error& error) {
    throw ValueError("not a valid model file: {}", error.what());
  }
}

/// `open` gives the assets that are not among the bytes.
ModelFile parse(std::string_view bytes, const std::function<Assets(const AssetSpecs&)>& open) {
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size())))
    throw ValueError("this is not a model file");
  uint32_t checksum = 0;
  if (bytes.size() < kMagic.size() + sizeof kVersion + sizeof checksum)
    throw DamageError("the file is cut off");
  std::string_view left = bytes.substr(0, bytes.size() - sizeof checksum);
  std::memcpy(&checksum, left.data() + left.size(), sizeof checksum);
  if (checksum != extend_checksum(0, left))
    throw DamageError("the file is damaged or cut off: its checksum does not match");
  left.remove_prefix(kMagic.size());
  const auto version = take_number<uint32_t>(left);
  if (version < 1 || version > kVersion) {
    throw ValueError(
        "the model file has format version {}, and this Hansa reads versions 1 to {}; use the "
        "Hansa that wrote it",
        version, kVersion);
  }
  ModelAssets assets;
  const Assets apart =
      version >= 2 ? open(or_invalid([&] { return assets.take_list(left); })) : Assets();
  assets.add(apart);
  return {or_invalid([&] { return take_model(left, version, assets); }), checksum, apart};
}

}  // namespace

std::string serialize_model(const learning::Model& model) {
  Assets none;
  return serialize(model, INT64_MAX, none);
}

std::string serialize_model(const learning::Model& model, Assets& apart) {
  std::string bytes = serialize(model, kMostInnerBytes, apart);
  if (std::ssize(bytes) > limits::kMessageBytes) {
    throw LimitError("the model takes {} bytes without its frozen tensors, and may have {}",
                     bytes.size(), limits::kMessageBytes);
  }
  return bytes;
}

ModelFile parse_model(std::string_view bytes) {
  return parse(bytes, [](const AssetSpecs& specs) {
    Assets assets = held_assets(specs);
    if (assets.size() == specs.size()) return assets;
    throw ValueError("its frozen tensors are in the file {} beside it; use read_model_file",
                     name_for_assets(specs));
  });
}

void write_model_file(const fs::path& path, const learning::Model& model) {
  Assets apart;
  const std::string bytes = serialize_model(model, apart);
  keep_assets_beside(path, apart);
  write_whole_file(path, bytes);
}

ModelFile read_model_file(const fs::path& path) {
  check_is_model_file(path);
  const std::string bytes = read_small_file(path, limits::kMessageBytes);
  const auto open = [&](const AssetSpecs& specs) {
    std::optional<Assets> lent = LentModelFile::assets_of(path);
    return lent ? *std::move(lent) : open_assets_beside(path, specs);
  };
  return with_context([&] { return path.string(); }, [&] { return parse(bytes, open); });
}

}  // namespace hansa::program
