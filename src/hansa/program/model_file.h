// A model with its loss, its metrics and its first weights, as `model.path` names it.
//
//   file    "HANSAMDL", u32 version, texts, u32 CRC-32 of all that comes before
//   texts   the first weights, the first totals, a step of training, a step of evaluation, the
//           metrics, the prediction or nothing, the rules, and then the name of each weight
//   rules   three lists, each after its u64 count: the constraints, as the texts of a weight's name
//           and of a computation; the names of the unreached weights; the ignored label, an i64
//   text    u64 length, the bytes
//
// Numbers are little-endian. The first six texts are TFF's serialized computations, with the types
// that `learning::ModelParts` gives. Every version has the same first twelve bytes and last four,
// so that a newer file is not taken for a damaged one. Version 1 lacks the rules, and its step of
// training never gives `trainable`.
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
