// A model with its loss, its metrics and its first weights, as `model.path` names it.
//
//   file    "HANSAMDL", u32 version, texts, u32 CRC-32 of all that comes before
//   texts   the first weights, the first totals, a step of training, a step of evaluation, the
//           metrics, the prediction or nothing, the rules, the tensors, and then the name of
//           each weight
//   rules   three lists, each after its u64 count: the constraints, as the texts of a weight's name
//           and of a computation; the names of the unreached weights; the ignored label, an i64
//   tensors three lists, likewise: the weights' layouts; the constants, each as its name, layout,
//           shape, and a computation that is it; the aliases, as two names
//   layout  its runs, order and shape, each as a list of i64
//   text    u64 length, the bytes
//
// Numbers are little-endian. The first six texts are TFF's serialized computations, with the types
// that `learning::ModelParts` gives. Every version has the same first twelve bytes and last four,
// so that a newer file is not taken for a damaged one. In the steps and the prediction, a
// placeholder with the attribute `_constant` stands for the constant of that name. Version 1 lacks
// the rules and the tensors, and its steps never give `trainable`, `outputs` or `taps`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "hansa/learning/model.h"

namespace hansa::program {

struct ModelFile {
  learning::Model model;
  /// Tells files of different content apart.
  uint32_t checksum = 0;
};

/// A model file's bytes. Throws a `TypeError` unless a batch is the features, the labels and
/// perhaps the examples' weights, all of tensors whose first axis may have any size.
std::string serialize_model(const learning::Model& model);
/// Throws a `ValueError` for bytes that are damaged, cut off, newer or something else.
ModelFile parse_model(std::string_view bytes);

/// The file is not touched if the model is refused, and appears only once it is whole.
void write_model_file(const std::filesystem::path& path, const learning::Model& model);
/// Its errors name the file.
ModelFile read_model_file(const std::filesystem::path& path);

}  // namespace hansa::program
