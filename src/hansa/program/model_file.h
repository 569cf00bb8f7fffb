// A model with its loss, its metrics and its first weights, as `model.path` names it.
//
//   file    "HANSAMDL", u32 version, assets, texts, u32 CRC-32 of all that comes before
//   assets  a u64 count, and for each a text with its hash, its i32 dtype, its shape, and a text
//           with its elements, or an empty one if they are in a file beside this one
//   texts   the first weights, the first totals, a step of training, a step of evaluation, the
//           metrics, the prediction or nothing, the rules, the tensors, and then the name of
//           each weight
//   rules   two lists, each after its u64 count: the constraints, as the texts of a weight's name
//           and of a computation; the names of the unreached weights. Then a u64 of flags: with 1,
//           the ignored label follows, an i64, and with 2, the rules for tokens, a text of JSON
//   tensors three lists, likewise: the weights' layouts; the constants, each as its name, layout,
//           shape, and a computation that is it; the aliases, as two names
//   layout  its runs, order and shape, each as a list of i64
//   text    u64 length, the bytes
//
// Numbers are little-endian. The first six texts are TFF's serialized computations, with the types
// that `learning::ModelParts` gives. Every version has the same first twelve bytes and last four,
// so that a newer file is not taken for a damaged one. In any computation, a placeholder with the
// attribute `_asset` stands for the asset of that hash. Version 1 lacks the assets,
// the rules and the tensors, and its steps never give `trainable`, `outputs` or `taps`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "hansa/learning/model.h"

namespace hansa::program {

struct ModelFile {
  learning::Model model;
  /// Tells files of different content apart.
  uint32_t checksum = 0;
  /// The frozen tensors that are in a file of their own, by hash.
  std::map<std::string, Tensor> assets;
};

/// A model file's bytes, with all its assets. Throws a `TypeError` unless a batch is the features,
/// the labels and perhaps the examples' weights, all of tensors whose first axis may have any size.
std::string serialize_model(const learning::Model& model);
/// Throws a `ValueError` for bytes that are damaged, cut off, newer or something else, or that
/// refer to assets that the process does not hold.
ModelFile parse_model(std::string_view bytes);

/// The file is not touched if the model is refused, and appears only once it is whole. Assets of
/// more than 16 MiB in all go to a file beside it.
void write_model_file(const std::filesystem::path& path, const learning::Model& model);
/// Its errors name the file.
ModelFile read_model_file(const std::filesystem::path& path);

}  // namespace hansa::program
