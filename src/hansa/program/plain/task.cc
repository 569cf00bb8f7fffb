#include "hansa/program/plain/task.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

namespace hansa::program {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
/// It sorts before the other keys, and so tells the text from an encoding.
constexpr const char* kVersionKey = "_hansa_plain_task_version";

DType dtype_of_change(DType dtype) {
  return is_floating(dtype) && dtype != DType::kFloat64 ? DType::kFloat32 : DType::kFloat64;
}

TensorSpec spec_of(const Json& entry) {
  TensorSpec spec{parse_dtype(entry.at("dtype").get<std::string>()).value_or(DType::kInvalid),
                  Shape(entry.at("shape").get<std::vector<int64_t>>())};
  if ((!is_real(spec.dtype) && spec.dtype != DType::kBool) || !spec.shape.is_static())
    throw ValueError("the task's parameters must be real numbers of known shapes");
  check_tensor_size(spec.dtype, spec.shape);
  return spec;
}

Json json_of(const Setting& setting) {
  if (setting.is_table()) {
    Json table = Json::object();
    for (const auto& [name, entry] : setting.entries()) table[name] = json_of(entry);
    return table;
  }
  if (setting.is_array()) {
    Json items = Json::array();
    for (const Setting& item : setting.items()) items.push_back(json_of(item));
    return items;
  }
  if (setting.is_integer()) return setting.integer(INT64_MIN);
  if (std::holds_alternative<bool>(setting.content())) return setting.boolean();
  if (std::holds_alternative<double>(setting.content())) return setting.number();
  return setting.text();
}

}  // namespace

Type PlainTask::answer_type() const {
  std::vector<Type> changes;
  changes.reserve(parameters.size());
  for (const TensorSpec& spec : parameters)
    changes.push_back(Type::tensor(dtype_of_change(spec.dtype), spec.shape));
  return Type::structure(
      {{"changes", Type::tuple(changes)},
       {"examples", DType::kInt64},
       {"metrics", Type::tuple(std::vector<Type>(metrics.size(), DType::kFloat64))}});
}

Value PlainTask::value_of(const PlainAnswer& answer) const {
  std::vector<Value> numbers;
  for (const std::string& name : metrics) {
    const auto found =
        std::ranges::find_if(answer.metrics, [&](const auto& each) { return each.first == name; });
    numbers.emplace_back(found == answer.metrics.end() ? std::numeric_limits<double>::quiet_NaN()
                                                       : found->second);
  }
  return Value::structure(
      {{"changes", Value::tuple({answer.changes.begin(), answer.changes.end()})},
       {"examples", answer.examples},
       {"metrics", Value::tuple(std::move(numbers))}});
}

std::string to_json(const PlainTask& task) {
  Json parameters = Json::array();
  for (const TensorSpec& spec : task.parameters)
    parameters.push_back({{"dtype", to_string(spec.dtype)}, {"shape", spec.shape.to_vector()}});
  return Json{{kVersionKey, kVersion},
              {"config", task.config},
              {"metrics", task.metrics},
              {"parameters", std::move(parameters)}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<PlainTask> parse_plain_task(std::string_view json) {
  if (!json.starts_with(fmt::format("{{\"{}\"", kVersionKey))) return std::nullopt;
  try {
    const Json top = Json::parse(json);
    if (const int version = top.at(kVersionKey).get<int>(); version != kVersion)
      throw ValueError("the task has format version {}, and this Hansa reads {}", version,
                       kVersion);
    PlainTask task{.metrics = top.at("metrics").get<std::vector<std::string>>(),
                   .config = top.at("config").get<std::string>()};
    for (const Json& entry : top.at("parameters")) task.parameters.push_back(spec_of(entry));
    return task;
  } catch (const Json::exception&) {
    throw ValueError("the task for the site's own client is damaged");
  }
}

std::string config_of(const Setting& table) {
  table.entries();
  return json_of(table).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hansa::program
