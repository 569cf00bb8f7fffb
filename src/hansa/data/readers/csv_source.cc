// CSV files, one or a folder. A first pass decides what each column holds, and a second reads it.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "hansa/base/interrupt.h"
#include "hansa/data/cells.h"
#include "hansa/data/csv_rows.h"
#include "hansa/data/fitting.h"
#include "hansa/data/input.h"
#include "hansa/data/readers/csv_arrays.h"
#include "hansa/data/readers/csv_header.h"
#include "hansa/data/readers/csv_numbers.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// A column that is read, and what has been seen in it.
struct Plan {
  enum class Use { kFeature, kCategory, kLabel, kClient };

  std::string name;
  Use use = Use::kFeature;
  /// "PLACE: CELL" of the first number, and of the first cell that is not one.
  std::string number;
  std::string text;
  bool has_only_quantities = true;

  bool is_decided() const { return use != Use::kFeature || !number.empty() || !text.empty(); }
  bool is_numeric() const { return use == Use::kFeature && text.empty(); }
};

/// What all the files of a source share.
struct Layout {
  Roles roles;
  std::vector<Plan> columns;
  CsvArrays arrays;
  DecimalMark mark;
};

/// pandas and R write the rows' numbers in a first column that has no name.
bool is_row_index(const Names& names, size_t index) {
  return index == 0 && (names[0].empty() || names[0] == "Unnamed: 0");
}

bool is_total(const Names& cells) {
  for (const std::string& cell : cells) {
    if (cell.empty()) continue;
    const std::string word = lowercase(trim(cell));
    return word == "total" || word == "total:" || word == "totals" || word == "grand total" ||
           word == "sum";
  }
  return false;
}

bool lacks_number(std::string_view cell) { return marks_missing(cell) || cell == "None"; }

Layout plan_columns(const Names& names, const Source& source, const ReadOptions& options) {
  const Roles& roles = source.roles;
  Layout layout{.mark = DecimalMark(source.decimal)};
  std::vector<Plan> roles_columns;
  // The columns that are no features, by their own names and by those of their arrays.
  std::set<std::string> taken;
  const auto take = [&](const std::string& wanted, Plan::Use use) {
    std::string name = layout.arrays.find(names, wanted);
    for (const std::string& member : layout.arrays.members(name)) {
      if (taken.insert(member).second) roles_columns.push_back({member, use});
    }
    taken.insert(name);
    return name;
  };
  if (options.with_labels && roles.targets) {
    for (const std::string& name : roles.targets->all_columns())
      with_context([] { return "`label_column`"; }, [&] { take(name, Plan::Use::kLabel); });
  } else if (options.with_labels) {
    const std::string label =
        roles.label.empty() ? label_among(with_label_arrays(names), roles) : roles.label;
    layout.roles.label = take(label, Plan::Use::kLabel);
  }
  if (!roles.client.empty() && (options.needs_clients || has_name(names, roles.client)))
    layout.roles.client = take(names[find_name(names, roles.client)], Plan::Use::kClient);
  // Training asks for it later. Other examples may do without.
  if (options.with_labels && !roles.weight.empty() && has_name(names, roles.weight))
    take(roles.weight, Plan::Use::kLabel);
  layout.roles.targets = roles.targets;
  Names& features = layout.roles.features;
  for (const std::string& name : roles.features) {
    const auto find = [&] { return layout.arrays.find(names, name); };
    features.push_back(roles.inputs ? with_context([&] { return features_key(roles); }, find)
                                    : find());
  }
  for (size_t index = 0; roles.features.empty() && index < names.size(); ++index) {
    const std::string& name = names[index];
    if (name.empty() || is_row_index(names, index)) continue;
    if (!taken.contains(name)) features.push_back(name);
  }
  Names categorical;
  for (const std::string& name : roles.categorical)
    categorical.push_back(names[find_name(names, name)]);
  for (const std::string& name : features) {
    const bool is_category = std::count(categorical.begin(), categorical.end(), name) > 0;
    for (const std::string& member : layout.arrays.members(name)) {
      if (!taken.contains(member))
        layout.columns.push_back(
            {member, is_category ? Plan::Use::kCategory : Plan::Use::kFeature});
    }
  }
  layout.columns.insert(layout.columns.end(), roles_columns.begin(), roles_columns.end());
  return layout;
}

/// One file. Its errors start with the line, and leave the file's name to the caller.
class CsvFile {
 public:
  CsvFile(const fs::path& path, const Source& source, const Roles& roles)
      : path_(path.string()),
        text_(read_text(path, source.encoding)),
        header_(find_header(text_, source, roles)),
        source_(source) {}

  template <typename Body>
  decltype(auto) at_header(const Body& body) const {
    return with_context([&] { return fmt::format("line {}, the header", header_.line); },
                        [&] { return body(header_.names); });
  }

  /// Finds the columns, and adds what they hold to their plans. Returns what the numbers show.
  DecimalMark survey(std::vector<Plan>& columns, bool is_final) {
    at_header([&](const Names& /*names*/) { find_columns(columns); });
    DecimalMark mark(source_.decimal);
    labels_marks_.clear();
    rows_ = 0;
    int64_t totals = 0;
    int64_t last_total = 0;
    for_each_row([&](const Names& cells, int64_t line) {
      ++rows_;
      last_total = is_total(cells) ? line : 0;
      totals += last_total > 0;
      for (size_t index = 0; index < columns.size(); ++index) {
        Plan& column = columns[index];
        const std::string_view cell = trim(cells[positions_[index]]);
        const auto place = [&, index] { return place_of(line, index); };
        if (column.use == Plan::Use::kLabel && !marks_missing(cell)) {
          std::optional<DecimalMark>& own =
              labels_marks_.try_emplace(index, DecimalMark(source_.decimal)).first->second;
          if (own && !own->add(cell, std::cref(place))) own.reset();
        } else if (column.use == Plan::Use::kFeature) {
          note_feature(column, cell, mark, std::cref(place), is_final);
        }
      }
    });
    if (totals == 1 && last_total > 0 && rows_ > 1) {
      throw ValueError("line {}: the last row seems to be a total, not an example; remove it",
                       last_total);
    }
    for (const auto& [index, own] : labels_marks_) {
      if (own) mark.merge(*own);
    }
    return mark;
  }

  /// After `survey`.
  TablePtr read(const Layout& layout, const DecimalMark& mark) const {
    const std::vector<Plan>& plans = layout.columns;
    const char decimal = mark.decide(header_.delimiter);
    Tensor lines(DType::kInt64, {rows_});
    std::vector<Column> columns;
    for (size_t index = 0; index < plans.size(); ++index) {
      const auto locate = [lines, path = path_, position = positions_[index] + 1,
                           name = plans[index].name](int64_t row) {
        return fmt::format("{}: line {}, column {} ({})", path, lines.data<int64_t>()[row],
                           position, name);
      };
      const DType dtype = plans[index].is_numeric() ? DType::kFloat64 : DType::kString;
      columns.push_back({plans[index].name, Tensor(dtype, {rows_}), std::nullopt, path_, locate});
    }
    int64_t row = 0;
    for_each_row([&](const Names& cells, int64_t line) {
      for (size_t index = 0; index < plans.size(); ++index) {
        const std::string_view cell = trim(cells[positions_[index]]);
        Tensor& values = columns[index].values;
        if (plans[index].is_numeric()) {
          values.mutable_data<double>()[row] =
              parse_local_number(cell, decimal).value_or(std::numeric_limits<double>::quiet_NaN());
          continue;
        }
        std::string& text = values.mutable_data<std::string>()[row] = cell;
        const auto label = labels_marks_.find(index);
        if (label == labels_marks_.end() || !label->second) continue;
        const std::optional<double> number = parse_local_number(cell, decimal);
        if (number && number != parse_number(cell)) text = fmt::format("{}", *number);
      }
      lines.mutable_data<int64_t>()[row++] = line;
    });
    return std::make_shared<const Table>(layout.arrays.gather(std::move(columns)));
  }

 private:
  void find_columns(const std::vector<Plan>& columns) {
    const Names& names = header_.names;
    std::multimap<std::string_view, size_t> by_name;
    for (const std::string& name : names) by_name.emplace(name, by_name.size());
    std::vector<bool> is_read(names.size());
    positions_.clear();
    for (const Plan& column : columns) {
      positions_.push_back(by_name.count(column.name) == 1 ? by_name.find(column.name)->second
                                                           : find_name(names, column.name));
      is_read[positions_.back()] = true;
    }
    nameless_.clear();
    for (size_t index = 0; source_.roles.features.empty() && index < names.size(); ++index) {
      if (is_read[index] || is_row_index(names, index)) continue;
      if (!names[index].empty()) {
        throw ValueError("column {} ({}) is not in the folder's first file; list the `features`",
                         index + 1, names[index]);
      }
      nameless_.push_back(index);
    }
  }

  std::string place_of(int64_t line, size_t column) const {
    const size_t position = positions_[column];
    return fmt::format("line {}, column {} ({})", line, position + 1, header_.names[position]);
  }

  /// If the plan `is_final`, a column that has shown no text so far is one of numbers.
  static void note_feature(Plan& column, std::string_view cell, DecimalMark& mark,
                           const std::function<std::string()>& place, bool is_final) {
    if (lacks_number(cell)) return;
    const bool is_number = mark.add(cell, place);
    if (!is_number && column.has_only_quantities)
      column.has_only_quantities = looks_like_quantity(cell);
    std::string& first = is_number ? column.number : column.text;
    if (!first.empty()) return;
    const bool was_numeric = column.text.empty() && (is_final || !column.number.empty());
    first = fmt::format("{}: {}", place(), quote_cell(cell));
    if (is_number ? column.text.empty() : !was_numeric) return;
    throw ValueError(
        "{} is not a number, but the column has numbers too{}; correct it or, if the column holds "
        "categories, list it in `categorical`",
        column.text, is_number ? " (" + column.number + ")" : "");
  }

  template <typename Visit>
  void for_each_row(const Visit& visit) const {
    const size_t width = header_.names.size();
    const auto is_filled = [](const std::string& cell) { return !trim(cell).empty(); };
    CsvRows rows(text_, header_.delimiter, header_.offset);
    Names cells;
    rows.next(cells);
    while (rows.next(cells)) {
      if (rows.line() % 256 == 0) check_interruption();
      const size_t filled = cells.rend() - std::find_if(cells.rbegin(), cells.rend(), is_filled);
      if (filled == 0) continue;
      if (filled > width || cells.size() < width) {
        throw ValueError(
            "line {}, column {}: expected {} cells, as in the header on line {}, got {}{}",
            rows.line(), std::min(cells.size(), width) + 1, width, header_.line, cells.size(),
            filled > width
                ? fmt::format("; put a cell that holds {:?} in quotes", header_.delimiter)
                : "");
      }
      for (const size_t index : nameless_) {
        if (!is_filled(cells[index])) continue;
        throw ValueError(
            "line {}, column {}: the column has no name; name it, or list the `features`",
            rows.line(), index + 1);
      }
      visit(cells, rows.line());
    }
  }

  std::string path_;
  std::string text_;
  CsvHeader header_;
  const Source& source_;
  /// Of each column that is read.
  std::vector<size_t> positions_;
  std::vector<size_t> nameless_;
  int64_t rows_ = 0;
  /// By the index of each column of labels: what its numbers show, or nothing if it has text.
  std::map<size_t, std::optional<DecimalMark>> labels_marks_;
};

/// Test data is read with these as categories, as the training data was.
Names text_columns(const Layout& layout) {
  Names names;
  for (const Plan& column : layout.columns) {
    if (!column.text.empty() && column.has_only_quantities) {
      throw ValueError(
          "{} is a date or has a unit, so it is not a plain number; correct the column, leave it "
          "out of `features`, or list it in `categorical`",
          column.text);
    }
    if (!column.text.empty()) names.push_back(column.name);
  }
  return names;
}

RawData read_file(const Source& source, const ReadOptions& options) {
  return in_file(source.path, [&]() -> RawData {
    CsvFile file(source.path, source, source.roles);
    Layout layout =
        file.at_header([&](const Names& names) { return plan_columns(names, source, options); });
    const DecimalMark mark = file.survey(layout.columns, false);
    const Names texts = text_columns(layout);
    return {.train = {file.read(layout, mark)}, .roles = layout.roles, .text_columns = texts};
  });
}

RawData read_folder(const Source& source, const ReadOptions& options) {
  Names names = list_files(source.path, {".csv", ".tsv"});
  std::optional<Layout> layout;
  const auto is_decided = [](const Plan& column) { return column.is_decided(); };
  for (const std::string& name : names) {
    const fs::path path = source.path / name;
    in_file(path, [&] {
      CsvFile file(path, source, layout ? layout->roles : source.roles);
      if (!layout) {
        layout =
            file.at_header([&](const Names& own) { return plan_columns(own, source, options); });
      }
      layout->mark.merge(file.survey(layout->columns, false));
    });
    if (layout->mark.is_known() &&
        std::all_of(layout->columns.begin(), layout->columns.end(), is_decided)) {
      break;
    }
  }
  const Names texts = in_file(source.path, [&] { return text_columns(*layout); });
  const auto read = [source, shared = *layout](const fs::path& path) {
    CsvFile file(path, source, shared.roles);
    std::vector<Plan> columns = shared.columns;
    DecimalMark mark = file.survey(columns, true);
    mark.fall_back_on(shared.mark);
    return file.read(shared, mark);
  };
  return {.train = {nullptr, file_per_client(source.path, std::move(names), read)},
          .roles = layout->roles,
          .text_columns = texts};
}

RawData read_csv_source(const Source& source, const ReadOptions& options) {
  RawData data =
      fs::is_directory(source.path) ? read_folder(source, options) : read_file(source, options);
  data.test_fraction = 0.2;
  return data;
}

}  // namespace

FormatDef csv_def() {
  return {.format = Format::kCsv,
          .declaration = {"csv",
                          "A file, or a folder of `.csv` and `.tsv`",
                          {encoding_parameter(), declared::text("delimiter").or_absent(),
                           declared::optional_choice("decimal", {".", ","}),
                           declared::integer("header_line").within(1).or_absent()}},
          .read = read_csv_source,
          .own_clients = "A folder's files",
          .reads_results = true};
}

}  // namespace hansa::data::internal
