// LEAF's JSON files, each with `users`, `num_samples` and `user_data`.
#include <algorithm>
#include <limits>
#include <map>

#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/readers/readers.h"
#include "hansa/formats/json_document.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;
using hansa::internal::JsonDocument;
using hansa::internal::JsonItem;
using Kind = JsonItem::Kind;
using Items = std::vector<const JsonItem*>;
using Members = std::map<std::string_view, const JsonItem*>;
/// Each user's examples, or null for none.
using Users = std::map<std::string, TablePtr>;

class LeafFile {
 public:
  explicit LeafFile(const fs::path& path) : path_(path.string()), json_(read_text(path, "UTF-8")) {}

  void add_to(Users& users) const {
    const Members top = members(json_.root(), "the file");
    const Items ids = items(member(top, "users"), "users");
    const Members data = members(member(top, "user_data"), "user_data");
    const Items sizes =
        top.contains("num_samples") ? items(*top.at("num_samples"), "num_samples") : Items();
    if (data.size() != ids.size() || (top.contains("num_samples") && sizes.size() != ids.size())) {
      throw ValueError("expected as many entries in num_samples and user_data as the {} in users",
                       ids.size());
    }
    for (size_t index = 0; index < ids.size(); ++index) {
      const std::string id = text(*ids[index], "users");
      std::string user = "user " + quote_cell(id);
      const TablePtr table = with_context(
          [&] { return user; },
          [&] {
            if (users.contains(id))
              throw ValueError("it is listed twice, here or in an earlier file");
            if (!data.contains(id)) throw ValueError("it is not in user_data");
            TablePtr own = read_user(members(*data.at(id), "its data"), path_ + ": " + user);
            const int64_t size = own ? own->size() : 0;
            if (!sizes.empty() && text(*sizes[index], "num_samples") != std::to_string(size)) {
              throw ValueError("num_samples gives it {}, but it has {} examples",
                               json_.describe(*sizes[index]), size);
            }
            return own;
          });
      users.emplace(id, table);
    }
  }

 private:
  [[noreturn]] void fail(std::string_view what, std::string_view expected,
                         const JsonItem& item) const {
    throw ValueError("{}: expected {}, got {}", what, expected, show(item));
  }

  std::string show(const JsonItem& item) const {
    return HiddenCells::are_hidden() ? std::string(kHiddenCell) : json_.describe(item);
  }

  Items items(const JsonItem& list, std::string_view what) const {
    if (list.kind != Kind::kList) fail(what, "a list", list);
    Items all;
    for (const JsonItem* item = list.first(); item != list.next(); item = item->next())
      all.push_back(item);
    return all;
  }

  Members members(const JsonItem& object, std::string_view what) const {
    if (object.kind != Kind::kObject) fail(what, "an object", object);
    Members all;
    for (const JsonItem* key = object.first(); key != object.next(); key = key->next()->next()) {
      if (!all.emplace(json_.string(*key), key->next()).second) {
        throw ValueError("{}: the key {} is there twice", what, quote(json_.string(*key)));
      }
    }
    return all;
  }

  static const JsonItem& member(const Members& all, std::string_view key) {
    if (!all.contains(key)) throw ValueError("the key '{}' of LEAF's layout is missing", key);
    return *all.at(key);
  }

  /// An id or a label. Null is empty.
  std::string text(const JsonItem& item, std::string_view what) const {
    if (item.kind == Kind::kList || item.kind == Kind::kObject)
      fail(what, "a number or a string", item);
    if (item.kind == Kind::kReal) return fmt::format("{}", item.wide);
    return item.kind == Kind::kString ? json_.string(item)
           : item.kind == Kind::kNull ? ""
                                      : json_.describe(item);
  }

  void add_numbers(const JsonItem& item, std::span<const int64_t> dims,
                   std::vector<float>& to) const {
    if (!dims.empty()) {
      if (item.kind != Kind::kList || item.content != static_cast<uint64_t>(dims.front())) {
        throw ValueError("expected a list of {}, as in the first example, got {}", dims.front(),
                         show(item));
      }
      for (const JsonItem* part = item.first(); part != item.next(); part = part->next()) {
        add_numbers(*part, dims.subspan(1), to);
      }
    } else if (item.kind >= Kind::kString) {
      throw ValueError("expected a number, got {}", show(item));
    } else {
      to.push_back(item.kind == Kind::kNull   ? std::numeric_limits<float>::quiet_NaN()
                   : item.kind == Kind::kBool ? static_cast<float>(item.content)
                                              : item.narrow);
    }
  }

  Tensor read_numbers(const Items& examples) const {
    std::vector<int64_t> dims = {std::ssize(examples)};
    for (const JsonItem* item = examples.front(); item->kind == Kind::kList; item = item->first()) {
      dims.push_back(static_cast<int64_t>(item->content));
      if (item->content == 0) break;
    }
    const Shape shape(dims);
    std::vector<float> numbers;
    for (size_t row = 0; row < examples.size(); ++row) {
      with_context([&] { return fmt::format("x[{}]", row); },
                   [&] { add_numbers(*examples[row], std::span(dims).subspan(1), numbers); });
    }
    return Tensor::of(shape, numbers);
  }

  TablePtr read_user(const Members& user, const std::string& origin) const {
    const Items x = items(member(user, "x"), "x");
    const Items y = items(member(user, "y"), "y");
    if (x.size() != y.size())
      throw ValueError("x has {} examples, but y has {}", x.size(), y.size());
    if (x.empty()) return nullptr;
    const bool is_text = x.front()->kind == Kind::kString;
    std::vector<std::string> inputs;
    std::vector<std::string> labels;
    for (size_t row = 0; row < x.size(); ++row) {
      labels.push_back(text(*y[row], "y"));
      if (!is_text) continue;
      if (x[row]->kind != Kind::kString) fail(fmt::format("x[{}]", row), "a string", *x[row]);
      if (y[row]->kind != Kind::kString || split_characters(labels.back()).size() != 1) {
        fail(fmt::format("y[{}]", row), "the character that follows the text in x", *y[row]);
      }
      inputs.push_back(json_.string(*x[row]));
    }
    return std::make_shared<const Table>(std::vector<Column>{
        {"x", is_text ? Tensor::vector(inputs) : read_numbers(x), std::nullopt, origin},
        {"y", Tensor::vector(labels), std::nullopt, origin}});
  }

  std::string path_;
  JsonDocument json_;
};

RawSplit read_split(const fs::path& path) {
  std::vector<fs::path> files;
  if (fs::is_directory(path)) {
    for (const std::string& name : list_files(path, {".json"})) files.push_back(path / name);
  } else {
    files.push_back(path);
  }
  Users users;
  for (const fs::path& file : files) in_file(file, [&] { LeafFile(file).add_to(users); });
  std::vector<std::string> ids;
  std::vector<Examples> parts;
  std::vector<int32_t> owners;
  for (const auto& [id, table] : users) {
    if (table) parts.push_back(all_examples(table));
    owners.insert(owners.end(), table ? table->size() : 0, static_cast<int32_t>(ids.size()));
    ids.push_back(id);
  }
  if (parts.empty()) throw ValueError("{}: it has no examples", path.string());
  const TablePtr table = concatenate(parts);
  Partition partition = partition_by_owner(owners, std::ssize(ids));
  return {table, partitioned(table, std::move(partition), std::move(ids))};
}

RawData read_leaf_source(const Source& source, const ReadOptions& options) {
  const fs::path& path = source.path;
  const bool has_splits = fs::is_directory(path / "train");
  RawData data{.train = read_split(has_splits ? path / "train" : path)};
  if (options.with_test && has_splits && fs::is_directory(path / "test"))
    data.test = read_split(path / "test");
  if (data.train.batch_type()["x"].dtype() == DType::kString)
    data.text = RawData::Text::kNextCharacter;
  return data;
}

}  // namespace

FormatDef leaf_def() {
  return {
      .format = Format::kLeaf,
      .declaration = {"leaf", "A folder with `train/` and `test/`, a folder of `.json`, or a file"},
      .read = read_leaf_source,
      .own_clients = "Yes",
      .own_test = "`test/`",
      .columns = FormatDef::Columns::kNone};
}

}  // namespace hansa::data::internal
