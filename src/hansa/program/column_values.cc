#include "hansa/program/column_values.h"

#include <iterator>
#include <sstream>

#include "hansa/data/cells.h"

namespace hansa::program {
namespace {

using data::Encoding;
using data::Feature;
using Strings = std::vector<std::string>;

/// From a batch of all of a client's examples to a vector of float32 or of strings.
struct Reader {
  std::function<Tensor(const Tensor& x, const Tensor& y)> read;
  bool gives_numbers = false;
};

Tensor words_of(const Encoding& encoding, const Tensor& x, const Tensor& y) {
  // The labels are the text, but for its beginning.
  const size_t lead = x.size() / y.size();
  std::string text;
  for (const auto characters : {x.values<int32_t>().first(lead), y.values<int32_t>()}) {
    for (const int32_t character : characters) {
      if (character >= 0) text += encoding.classes.at(character);
    }
  }
  std::istringstream words(text);
  return Tensor::vector(Strings(std::istream_iterator<std::string>(words), {}));
}

Reader label_reader(const Encoding& encoding, bool as_numbers) {
  if (encoding.label == Encoding::Label::kNumber)
    return {[](const Tensor&, const Tensor& y) { return y; }, true};
  if (encoding.label == Encoding::Label::kIndex && as_numbers) {
    return {[](const Tensor&, const Tensor& y) {
              const std::span<const int32_t> labels = y.values<int32_t>();
              return Tensor::vector(std::vector<float>(labels.begin(), labels.end()));
            },
            true};
  }
  return {[classes = encoding.classes](const Tensor&, const Tensor& y) {
    Strings names;
    for (const int32_t label : y.values<int32_t>()) names.push_back(classes.at(label));
    return Tensor::vector(names);
  }};
}

Reader feature_reader(const Encoding& encoding, size_t index) {
  int64_t offset = 0;
  for (size_t before = 0; before < index; ++before) offset += encoding.features[before].width();
  const Feature& feature = encoding.features[index];
  const auto read = [=, stride = encoding.shape.elements()](const Tensor& x, const Tensor&) {
    std::vector<float> numbers;
    Strings names;
    for (int64_t row = 0; row < x.shape()[0]; ++row) {
      const auto cells = x.values<float>().subspan(row * stride + offset, feature.width());
      if (feature.kind == Feature::Kind::kNumbers) {
        numbers.insert(numbers.end(), cells.begin(), cells.end());
      } else if (const auto hot = std::ranges::find(cells, 1); hot != cells.end()) {
        names.push_back(feature.categories[hot - cells.begin()]);
      }
    }
    return feature.kind == Feature::Kind::kNumbers ? Tensor::vector(numbers)
                                                   : Tensor::vector(names);
  };
  return {read, feature.kind == Feature::Kind::kNumbers};
}

Reader choose_reader(const Encoding& encoding, const std::string& column, bool as_numbers) {
  Strings names;
  for (const Feature& feature : encoding.features) names.push_back(feature.name);
  names.push_back(encoding.label_column);
  const size_t index = data::internal::find_name(names, column);
  if (encoding.features.front().kind == Feature::Kind::kCharacters)
    return {[encoding](const Tensor& x, const Tensor& y) { return words_of(encoding, x, y); }};
  return index < encoding.features.size() ? feature_reader(encoding, index)
                                          : label_reader(encoding, as_numbers);
}

Tensor spelled(const Tensor& numbers) {
  Strings texts;
  for (const float number : numbers.values<float>()) texts.push_back(fmt::format("{}", number));
  return Tensor::vector(texts);
}

}  // namespace

Value column_values(const data::Federation& data, const std::optional<std::string>& column,
                    DType dtype) {
  if (const Encoding& own = data.encoding;
      own.inputs || own.targets || !own.weight_column.empty()) {
    throw ValueError(
        "an analysis reads plain columns, and counts each example once, but the examples are {}; "
        "list its columns in data.features, with one data.label_column and no weights",
        own.batch_type());
  }
  const std::string name = column.value_or(data.encoding.label_column);
  const Reader reader = choose_reader(data.encoding, name, dtype != DType::kString);
  if (dtype != DType::kString && !reader.gives_numbers) {
    throw ValueError("the column {:?} holds text, not numbers; name another, or use heavy_hitters",
                     name);
  }
  Strings ids;
  for (size_t client = 0; client < data.train->size(); ++client)
    ids.push_back(data.train->id(client));
  return Value::clients(std::move(ids), [=, clients = data.train](size_t client) {
    std::vector<Value> batches;
    for (const auto& batch :
         read_all(*data::make_batches(clients->load(client), {.batch_size = 0}))) {
      const Tensor values = reader.read(batch[0], batch[1]);
      batches.emplace_back(values.dtype() == dtype ? values : spelled(values));
    }
    return Value::sequence(batches, Type::tensor(dtype, {kUnknown}));
  });
}

}  // namespace hansa::program
