// All the data of an experiment, from files as they are stored to clients that a model can train
// on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/data/client_data.h"
#include "hansa/data/encoding.h"
#include "hansa/data/source.h"

namespace hansa::data {

/// Every source has the encoding's batch type. Usually `x` is float32 or, for text, int32[?,steps],
/// and `y` is int32[?] for classes, float32[?] for regression, or int32[?,steps] with -1 for
/// padding.
struct Federation {
  ClientDataPtr train;
  /// Null if there is none. If its examples belong to no clients, it is cut into fixed pieces, so
  /// that threads can share it.
  ClientDataPtr test;
  bool test_has_clients = false;
  /// Whole clients that never train. Null if there are none.
  ClientDataPtr validation;
  /// The name of each class, by number. Empty for regression.
  std::vector<std::string> classes;
  Encoding encoding;
  /// For the user. Unless it is a preview, they hold no figure or value of a private run's clients.
  std::vector<std::string> warnings;
};

/// What the rest of the experiment asks of its data.
struct DataRequest {
  /// Keys the partition and what is held out.
  uint64_t seed = 0;
  /// If false, test examples are not read. The training examples are the same either way.
  bool with_test = true;
  /// If not known, it is a regression if the labels are numbers that cannot be those of classes.
  std::optional<bool> regression = false;
  /// The number of the model's logits, if known. A label past it is refused with its place: at
  /// once, or for a source that reads a client at a time, when that client is read.
  std::optional<int64_t> model_classes;
  /// If set, nothing is fitted. The keys that would shape an encoding must agree with it.
  std::optional<Encoding> encoding;
  /// The training clients are under differential privacy. What an encoding would learn from them
  /// must be declared, nothing is tested on them unasked, and no message shows one of their cells.
  bool is_private = false;
  /// The result is only for the data's owner to look at. Private clients are then split and encoded
  /// as for training, but what is not declared is found, and cells are shown.
  bool is_preview = false;
  /// The batch of a model that has one of its own. Several inputs, and labels with axes or fields,
  /// get its dtypes, and are by default the columns with its names.
  std::optional<Type> model_batch;
  /// A label that the model's loss leaves out, and that may be past its classes.
  std::optional<int64_t> ignored_label;
  /// Set with `model_batch`. Every client is read once, and checked against them.
  std::optional<TokenRules> tokens;
  /// Whether other examples will be encoded as these are, and may have other lengths.
  bool is_sample = false;

  bool keeps_secrets() const { return is_private && !is_preview; }
};

/// Deals examples to clients by their labels: classes' numbers or, for a regression, deciles.
using Partitioner = std::function<Partition(std::span<const int32_t> labels, uint64_t key)>;

/// What is done to a source's examples. docs/data.md describes the keys of the same names.
struct Preparation {
  /// If set, it takes the place of the source's own clients.
  Partitioner partition;
  /// If set, it takes the place of the source's own test examples.
  std::optional<double> test_fraction;
  /// Clients held out for validation: those with these ids, else so many, else this share.
  std::vector<std::string> validation_ids;
  std::optional<int64_t> validation_clients;
  double validation_fraction = 0;

  Missing missing = Missing::kError;
  bool standardize = false;
  /// By default, only if the clients are private.
  std::optional<bool> ignore_unknown;
  /// The classes in order. If empty, they are found from the labels.
  std::vector<std::string> classes;
  /// Of one example's `x`.
  std::optional<Shape> shape;
  /// By default 255 for images of bytes, and else 1.
  std::optional<double> divide_by;
  /// By column, in the order of its one-hot positions. Those of other columns are found.
  std::map<std::string, std::vector<std::string>> categories;
  /// Lets test examples be measured although they belong to private training clients.
  bool public_test = false;
  /// Only such a `partition` can deal examples whose labels have axes or fields.
  bool partition_ignores_labels = false;
  /// Whether even floating-point `Roles::inputs` are taken as they are, in the model's dtypes.
  bool as_given = false;
  /// Whether `partition` deals all examples, and each client then holds out its own
  /// `test_fraction`. If not, the test examples are taken first, and belong to no client.
  bool test_at_clients = false;
  /// Whether the source's own test examples join the others, to be dealt by `partition` and cut by
  /// `test_fraction`, which must both be set.
  bool merge_test = false;
};

/// Classes and categories that are not declared come from all of `raw.train`; means, medians and
/// deviations only from the examples that are trained on. Throws a `ValueError` that says where the
/// fault is.
Federation federate(const RawData& raw, const Preparation& preparation, const DataRequest& request);

/// `federate` of `read_source`.
Federation read_federation(const Source& source, const Preparation& preparation,
                           const DataRequest& request);

/// A split by its clients' column, else by its own clients, else as one client "0". Null if empty.
ClientDataPtr clients_as_stored(const RawSplit& raw, const Roles& roles);

/// Examples for a model that is already trained.
struct NewExamples {
  /// Of the encoding's batch type, or `<x>` if there are no labels. Rows are in the order of the
  /// file, or of its clients.
  TablePtr table;
  /// Each row's number among those that were read, from 0. Only `Missing::kDrop` leaves gaps.
  std::vector<int64_t> positions;
  /// The same rows by client. Null if the source does not say whose they are.
  ClientDataPtr clients;
  /// Each row's client, or nothing.
  std::vector<std::string> client_ids;
};

/// Reads all of `source.path` into memory, and encodes it. Of a source that has both, it reads the
/// test examples. Columns that the encoding does not name are ignored, and the clients' may be
/// absent. Unless `with_labels`, so are the labels.
NewExamples read_new_examples(const Source& source, const Encoding& encoding, bool with_labels);

namespace internal {

/// The `clients` who have examples or, if that is null, `pool` in fixed pieces. Null if it is
/// empty.
ClientDataPtr as_test(const ClientDataPtr& clients, const Examples& pool);

}  // namespace internal
}  // namespace hansa::data
