// Files of examples, read as they are stored. docs/data.md describes each format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/data/client_data.h"
#include "hansa/data/fields.h"

namespace hansa::data {

enum class Format { kIdx, kCsv, kNpz, kLeaf, kTffSqlite, kTffHdf5, kTfRecord, kCifar, kText };

/// The formats' names in experiment files, in their order.
const std::vector<std::string>& format_names();

/// What the columns are for. Names match in any letter case.
struct Roles {
  /// If empty: "label", "y" or "target".
  std::string label;
  /// Empty if no column says whose an example is.
  std::string client;
  /// If empty: all the other columns, or those that the format usually has.
  std::vector<std::string> features;
  /// Features that are categories even if they look like numbers.
  std::vector<std::string> categorical;
  /// If set, `x` has this structure, and `features` is all of its columns.
  std::optional<Grouping> inputs;
  /// If set, it takes the place of `label`.
  std::optional<Grouping> targets;
  /// Empty if no column gives the examples' weights.
  std::string weight;
};

struct Source {
  Format format = Format::kCsv;
  /// A file or a folder.
  std::filesystem::path path;
  /// Empty unless the test examples are kept elsewhere.
  std::filesystem::path test_path;
  Roles roles;

  /// Of CSV and text files: a name that iconv knows.
  std::string encoding = "UTF-8";
  /// Of CSV files. Each is found from the file, unless it is set.
  std::optional<char> delimiter;
  std::optional<char> decimal;
  std::optional<int64_t> header_line;

  /// Of an SQLite file. Empty means the only pair of splits that end in "train" and "test".
  std::string split;
  std::string test_split;

  /// Of text: whether each file is a client, rather than each speaker; by default, in a folder.
  std::optional<bool> by_file;
  int64_t sequence_length = 80;

  /// The values of any other keys that the format declares. Those left out have their defaults.
  declared::Values options;
};

/// The training or the test examples of a source.
struct RawSplit {
  /// Null if the clients are read one at a time.
  TablePtr table;
  /// Null if the source has no clients of its own. If `table` is set, they are its rows.
  ClientDataPtr clients;

  explicit operator bool() const { return table || clients; }
  const Type& batch_type() const { return table ? table->batch_type() : clients->batch_type(); }
};

struct RawData {
  RawSplit train;
  /// Empty if there is none.
  RawSplit test;
  /// The source's, with the format's defaults.
  Roles roles;
  /// Whether `test` is a path or a split that the user named, rather than the format's own.
  bool test_is_named = false;
  /// The features that a CSV file was found to hold text in.
  std::vector<std::string> text_columns;
  /// Whether the feature is a string of characters, and the label the next, or the next for each.
  enum class Text { kNone, kNextCharacter, kNextCharacters } text = Text::kNone;
  /// What text is padded to, if that is more than its longest example.
  int64_t sequence_length = 0;
  /// The share that is held out for testing, unless the user says otherwise or there is a `test`.
  double test_fraction = 0;
  /// For messages.
  std::string origin;
};

struct ReadOptions {
  bool with_test = true;
  /// Whether it is an error for a CSV file to lack the label's column, or the clients'.
  bool with_labels = true;
  bool needs_clients = true;
  /// Leaves the `snippets` of TFF's Shakespeare whole, rather than cutting them into sequences.
  bool as_stored = false;
};

/// Throws a `FileError` or a `ValueError` that names the file, and the place in it. A source that
/// reads a client at a time may do so again when the client is loaded. No file is written to.
RawData read_source(const Source& source, const ReadOptions& options = {});

}  // namespace hansa::data
