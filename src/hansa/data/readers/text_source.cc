// Plain text as sequences of characters, each with the character that comes next.
#include "hansa/data/readers/text_source.h"

#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;

using Texts = std::map<std::string, std::vector<std::string>>;

/// A paragraph's first line is "Speaker:", and its other lines are what that speaker says.
void add_speeches(std::string_view text, Texts& texts) {
  std::string* speech = nullptr;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    const std::string_view plain = trim(line);
    if (plain.empty()) {
      speech = nullptr;
    } else if (speech != nullptr) {
      speech->append(line).push_back('\n');
    } else if (plain.size() > 1 && plain.ends_with(':')) {
      speech = &texts[std::string(trim(plain.substr(0, plain.size() - 1)))].emplace_back();
    } else {
      throw ValueError(
          "{}: expected a paragraph to start with a line such as \"ROMEO:\", got {}; for text "
          "without speakers, set `by = \"file\"`",
          line_and_column(text, begin), quote_cell(line));
    }
  }
}

}  // namespace

Texts read_passages(const Source& source) {
  const bool is_folder = fs::is_directory(source.path);
  const fs::path folder = is_folder ? source.path : source.path.parent_path();
  const std::vector<std::string> names =
      is_folder ? list_files(folder, {".txt"}) : std::vector{source.path.filename().string()};
  const std::vector<std::string> ids = ids_of_files(folder, names);
  Texts texts;
  for (size_t index = 0; index < names.size(); ++index) {
    const fs::path path = folder / names[index];
    in_file(path, [&] {
      std::string text = read_text(path, source.encoding);
      if (source.by_file.value_or(is_folder)) {
        texts[ids[index]].push_back(std::move(text));
      } else {
        add_speeches(text, texts);
      }
    });
  }
  return texts;
}

namespace {

/// Text cut into pieces, each beside the piece that starts one character later.
class Sequences {
 public:
  explicit Sequences(int64_t steps) : steps_(steps) {
    if (steps < 1 || steps > limits::kSequenceLength) {
      throw LimitError("the sequence length must be from 1 to {}, got {}", limits::kSequenceLength,
                       steps);
    }
  }

  void add(std::string_view text) {
    const std::vector<std::string_view> characters = split_characters(text);
    const auto stretch = [&](int64_t begin, int64_t end) {
      return std::string(characters[begin].begin(), characters[end - 1].end());
    };
    const int64_t last = std::ssize(characters) - 1;
    for (int64_t begin = 0; begin < last; begin += steps_) {
      const int64_t end = std::min(begin + steps_, last);
      inputs_.push_back(stretch(begin, end));
      targets_.push_back(stretch(begin + 1, end + 1));
    }
  }

  size_t size() const { return inputs_.size(); }

  TablePtr table(const std::string& origin) const {
    return std::make_shared<const Table>(
        std::vector<Column>{{"x", Tensor::vector(inputs_), std::nullopt, origin},
                            {"y", Tensor::vector(targets_), std::nullopt, origin}});
  }

 private:
  int64_t steps_;
  std::vector<std::string> inputs_;
  std::vector<std::string> targets_;
};

RawData read_text_source(const Source& source, const ReadOptions& /*options*/) {
  Sequences sequences(source.sequence_length);
  std::vector<std::string> ids;
  std::vector<int32_t> owners;
  for (const auto& [id, passages] : read_passages(source)) {
    std::string text;
    for (const std::string& passage : passages) text += passage;
    sequences.add(text);
    owners.resize(sequences.size(), static_cast<int32_t>(ids.size()));
    ids.push_back(id);
  }
  if (owners.empty()) throw ValueError("{}: there is no text to learn from", source.path.string());
  const TablePtr table = sequences.table(source.path.string());
  Partition partition = partition_by_owner(owners, std::ssize(ids));
  return {.train = {table, partitioned(table, std::move(partition), std::move(ids))},
          .text = RawData::Text::kNextCharacters,
          .sequence_length = source.sequence_length,
          .test_fraction = 0.2};
}

}  // namespace

FormatDef text_def() {
  return {
      .format = Format::kText,
      .declaration = {"text",
                      "A file, or a folder of `.txt`",
                      {encoding_parameter(), declared::optional_choice("by", {"speaker", "file"}),
                       sequence_length_parameter()}},
      .read = read_text_source,
      .own_clients = "Speakers or files",
      .columns = FormatDef::Columns::kNone,
      .has_numbers = false};
}

void read_snippets_as_text(RawData& data, int64_t sequence_length) {
  const auto cut = [=](const Examples& examples, const std::string& /*id*/) {
    const Column& snippets = examples.table->columns().front();
    std::string text;
    for (const int64_t row : examples.rows.values<int64_t>()) text += text_at(snippets, row) + '\n';
    Sequences sequences(sequence_length);
    sequences.add(text);
    return all_examples(sequences.table(snippets.origin));
  };
  const Type type = Sequences(sequence_length).table("")->batch_type();
  for (ClientDataPtr* clients : {&data.train.clients, &data.test.clients}) {
    if (*clients) *clients = transformed(*clients, type, cut);
  }
  data.roles = {};
  data.text = RawData::Text::kNextCharacters;
  data.sequence_length = sequence_length;
}

}  // namespace hansa::data::internal
