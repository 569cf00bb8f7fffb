#include "hansa/program/settings/label_settings.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "hansa/base/interrupt.h"
#include "hansa/data/limits.h"
#include "hansa/data/remote_clients.h"
#include "hansa/tensor/convert.h"

namespace hansa::program {
namespace {

constexpr const char* kListInstead = "give a list with a weight for each class, such as [1.0, 4.0]";

bool is_here(const data::ClientDataPtr& clients) {
  return clients && dynamic_cast<const data::internal::RemoteClients*>(clients.get()) == nullptr;
}

/// An error that `visit` throws gains the client's id.
void for_each_label(const data::ClientData& clients, const std::function<void(double)>& visit) {
  for (size_t client = 0; client < clients.size(); ++client) {
    check_interruption();
    const data::Examples examples = clients.load(client);
    const Tensor& labels = (*examples.table)["y"].values;
    if (labels.dtype() == DType::kBool) {
      for (const int64_t row : examples.rows.values<int64_t>()) {
        const Tensor one = labels.row(row);
        for (const bool label : one.values<bool>()) visit(label ? 1 : 0);
      }
      continue;
    }
    const int64_t width = labels.shape().slice(1).elements();
    const auto visit_all = [&]<typename T>() {
      for (const int64_t row : examples.rows.values<int64_t>()) {
        for (const T label : labels.values<T>().subspan(row * width, width))
          visit(convert<double>(label));
      }
    };
    with_context([&] { return fmt::format("client '{}'", clients.id(client)); },
                 [&] { dispatch(kRealTypes, labels.dtype(), visit_all); });
  }
}

/// The examples of each class in the training data. A label must be below `limit`.
std::vector<int64_t> count_classes(const data::ClientData& clients, int64_t limit,
                                   std::optional<int64_t> ignored) {
  std::vector<int64_t> counts;
  for_each_label(clients, [&](double label) {
    if (ignored && label == static_cast<double>(*ignored)) return;
    if (!(label >= 0 && label < static_cast<double>(limit)) || std::floor(label) < label) {
      throw ValueError("y must be a class from 0 to {}, but has other numbers; remove this key",
                       limit - 1);
    }
    const auto index = static_cast<size_t>(label);
    counts.resize(std::max(counts.size(), index + 1));
    ++counts[index];
  });
  return counts;
}

/// Each class that occurs gets the same total, and the examples' weights have a mean of 1.
std::vector<float> balanced(const std::vector<int64_t>& counts) {
  const double each =
      std::accumulate(counts.begin(), counts.end(), 0.0) /
      static_cast<double>(std::ranges::count_if(counts, [](int64_t count) { return count > 0; }));
  std::vector<float> weights;
  weights.reserve(counts.size());
  for (const int64_t count : counts)
    weights.push_back(count > 0 ? static_cast<float>(each / static_cast<double>(count)) : 1);
  return weights;
}

}  // namespace

std::optional<ClassWeightSettings> read_class_weight(const Setting& top) {
  const Setting* train = top.find("train");
  const Setting* key = train != nullptr ? train->find("class_weight") : nullptr;
  if (key == nullptr) return std::nullopt;
  ClassWeightSettings settings{*key};
  if (!key->is_array()) {
    const auto* text = std::get_if<std::string>(&key->content());
    if (text == nullptr || *text != "balanced")
      key->fail(fmt::format("expected \"balanced\", or else {}", kListInstead));
    if (top.find("privacy") != nullptr) {
      key->fail(fmt::format(
          "with [privacy], \"balanced\" would use the clients' counts of each class with no noise; "
          "{}",
          kListInstead));
    }
    if (top.find("sites") != nullptr) {
      key->fail(fmt::format(
          "with [sites], \"balanced\" would need counts of each class that stay at the sites; {}",
          kListInstead));
    }
    return settings;
  }
  for (const Setting& item : key->items()) {
    const double weight = item.number();
    if (weight < 0 || weight > std::numeric_limits<float>::max())
      item.fail(fmt::format("expected a weight of 0 or more that float32 holds, got {}", weight));
    settings.listed.push_back(static_cast<float>(weight));
  }
  if (std::ranges::none_of(settings.listed, [](float weight) { return weight > 0; }))
    key->fail(fmt::format("no class has a weight above 0; {}", kListInstead));
  return settings;
}

std::vector<float> class_weights(const ClassWeightSettings& settings, const data::Federation& data,
                                 std::optional<int64_t> ignored) {
  const Type& labels = data.train->batch_type()[1];
  if (!labels.is_tensor() || labels.shape().slice(1).elements() != 1) {
    settings.key.fail(fmt::format(
        "it needs one class for each example, but y is {}; weigh examples with data.weight_column",
        labels));
  }
  // Numbers stand for two classes, as a model file with a binary loss takes them.
  const int64_t listed = std::ssize(settings.listed);
  const int64_t classes = is_integer(labels.dtype()) ? std::ssize(data.classes) : 2;
  if (listed > 0 && classes > 0 && listed != classes) {
    settings.key.fail(fmt::format(
        "expected a weight for each of the {} classes, in their order, got {}", classes, listed));
  }
  if (!is_here(data.train)) {
    if (listed > 0) return settings.listed;
    settings.key.fail(fmt::format("the counts of each class stay at the sites; {}", kListInstead));
  }
  if (listed > 0 && !data.classes.empty()) return settings.listed;
  const int64_t limit = classes > 0 ? classes : listed > 0 ? listed : limits::kClasses;
  std::vector<int64_t> counts =
      with_context([&] { return settings.key.place(); },
                   [&] { return count_classes(*data.train, limit, ignored); });
  if (listed > 0) return settings.listed;
  counts.resize(std::max<size_t>({counts.size(), static_cast<size_t>(classes), 1}));
  return balanced(counts);
}

void check_binary_labels(const data::Federation& data) {
  if (data.classes.size() == 2) return;
  if (!data.classes.empty()) {
    throw ValueError(
        "binary_cross_entropy needs two classes, but the data has {}; list the two in "
        "data.classes, the positive one last{}",
        data.classes.size(), data.classes.size() > 2 ? ", or use softmax_cross_entropy" : "");
  }
  for (const data::ClientDataPtr& clients : {data.train, data.validation, data.test}) {
    if (!is_here(clients)) continue;
    for_each_label(*clients, [](double label) {
      if (!(label >= 0 && label <= 1))
        throw ValueError("binary_cross_entropy needs labels from 0 to 1, but y has other numbers");
    });
  }
}

}  // namespace hansa::program
