#include "hansa/program/classifier.h"

#include <algorithm>

namespace hansa::program {
namespace {

learning::Model stack_layers(const ModelSettings& settings, const Shape& example) {
  try {
    return learning::sequential_classifier(example, settings.layers);
  } catch (ValueError& error) {
    for (size_t index = 0; index < settings.layer_sources.size(); ++index) {
      if (std::string_view(error.what()).starts_with(fmt::format("layers[{}] ", index))) {
        error.add_context(settings.layer_sources[index]);
        break;
      }
    }
    throw;
  }
}

}  // namespace

learning::Model make_classifier(const ModelSettings& settings, const data::Federation& data) {
  return stack_layers(settings, data.encoding.shape);
}

}  // namespace hansa::program
