#include "hansa/run/checkpoint.h"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>

#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "round-";
constexpr std::string_view kSuffix = ".ckpt";
constexpr int64_t kLedgerVersion = 1;

Value to_value(const Identity& identity) {
  std::vector<Value> entries;
  for (const auto& [key, text] : identity) entries.push_back(Value::tuple({key, text}));
  return Value::tuple(std::move(entries));
}

Identity to_identity(const Value& entries) {
  Identity identity;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Value& entry = entries[index];
    identity[entry[size_t{0}].item<std::string>()] = entry[1].item<std::string>();
  }
  return identity;
}

Value to_value(const History::Mark& mark) {
  return Value::structure({{"bytes", mark.bytes}, {"checksum", mark.checksum}});
}

History::Mark to_mark(const Value& value) {
  return {value["bytes"].item<int64_t>(), value["checksum"].item<uint32_t>()};
}

Value to_value(const JournalMark& mark) {
  return Value::structure({{"rounds", mark.rounds},
                           {"journal", to_value(mark.journal)},
                           {"metrics", to_value(mark.metrics)}});
}

JournalMark to_journal_mark(const Value& value) {
  const auto rounds = value["rounds"].item<int64_t>();
  if (rounds < 0 || rounds > INT64_MAX / 2) throw ValueError("it has done {} rounds", rounds);
  return {rounds, to_mark(value["journal"]), to_mark(value["metrics"])};
}

/// Each tensor that the state has too becomes `<int64>`, its place among the state's.
Value with_references(const Value& weights, const Value& state) {
  const std::vector<Tensor> leaves = flatten(state, type_of(state));
  std::vector<std::pair<std::string, Value>> fields;
  size_t place = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    Value field = weights[index];
    // The state usually has them in the same order.
    for (size_t tried = 0; tried < leaves.size(); ++tried, place = (place + 1) % leaves.size()) {
      if (!identical(leaves[place], weights[index].tensor())) continue;
      field = Value::tuple({static_cast<int64_t>(place)});
      break;
    }
    fields.emplace_back(weights.name(index), field);
  }
  return Value::structure(std::move(fields));
}

Value without_references(const Value& stored, const Value& state) {
  const std::vector<Tensor> leaves = flatten(state, type_of(state));
  std::vector<std::pair<std::string, Value>> fields;
  for (size_t index = 0; index < stored.size(); ++index) {
    Value field = stored[index];
    if (field.kind() == Value::Kind::kStruct) {
      const auto place = field[size_t{0}].item<int64_t>();
      if (place < 0 || place >= std::ssize(leaves))
        throw ValueError("its state has no tensor {}", place);
      field = leaves[place];
    }
    fields.emplace_back(stored.name(index), field);
  }
  return Value::structure(std::move(fields));
}

Value to_value(const History& history) {
  Tensor cells(DType::kFloat64, {std::ssize(history.cells)});
  Tensor measured(DType::kBool, cells.shape());
  std::ranges::transform(history.cells, cells.mutable_data<double>(),
                         [](const std::optional<double>& cell) { return cell.value_or(0); });
  std::ranges::transform(history.cells, measured.mutable_data<bool>(),
                         [](const std::optional<double>& cell) { return cell.has_value(); });
  std::vector<std::pair<std::string, Value>> marks;
  for (const auto& [split, mark] : history.client_metrics)
    marks.emplace_back(split, to_value(mark));
  return Value::structure({{"columns", Tensor::vector(history.columns)},
                           {"cells", cells},
                           {"measured", measured},
                           {"wall_times", Tensor::vector(history.wall_times)},
                           {"client_metrics", Value::structure(std::move(marks))}});
}

History to_history(const Value& value) {
  History history{.columns = value["columns"].tensor().to_vector<std::string>(),
                  .wall_times = value["wall_times"].tensor().to_vector<double>()};
  const std::span cells = value["cells"].tensor().values<double>();
  const std::span measured = value["measured"].tensor().values<bool>();
  if (history.columns.empty() || measured.size() != cells.size() ||
      cells.size() != history.columns.size() * history.wall_times.size()) {
    throw ValueError("its metrics do not make a table");
  }
  history.cells.resize(cells.size());
  for (size_t index = 0; index < cells.size(); ++index) {
    if (measured[index]) history.cells[index] = cells[index];
  }
  const Value& marks = value["client_metrics"];
  for (size_t index = 0; index < marks.size(); ++index)
    history.client_metrics[marks.name(index)] = to_mark(marks[index]);
  return history;
}

}  // namespace

bool is_checkpoint_name(std::string_view name) {
  return name.starts_with(kPrefix) && name.ends_with(kSuffix) &&
         name.find_first_not_of("0123456789", kPrefix.size()) == name.size() - kSuffix.size();
}

bool is_checkpoint_file(const fs::path& path) {
  return path.extension() == kSuffix && !fs::is_directory(path);
}

int64_t round_of_checkpoint(const fs::path& file) {
  const std::string name = file.filename();
  int64_t round = 0;
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), round);
  return round;
}

fs::path checkpoint_in(const fs::path& folder, int64_t round) {
  return folder / layout::kCheckpoints / fmt::format("{}{:06}{}", kPrefix, round, kSuffix);
}

std::vector<fs::path> list_checkpoints(const fs::path& folder) {
  std::vector<std::string> names = list_folder(folder / layout::kCheckpoints);
  std::ranges::stable_sort(names, {}, &std::string::size);
  std::vector<fs::path> files;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (is_checkpoint_name(*name)) files.push_back(folder / layout::kCheckpoints / *name);
  }
  return files;
}

void write_checkpoint(const fs::path& folder, const Checkpoint& checkpoint,
                      const ClientStateStore* clients) {
  make_folder(folder / layout::kCheckpoints);
  write_archive(checkpoint_in(folder, checkpoint.rounds()), [&](const AddValue& add) {
    add(Value::structure(
        {{"identity", to_value(checkpoint.identity)},
         {"history", to_value(checkpoint.history)},
         {"rounds_spent", checkpoint.rounds_spent},
         {"state", checkpoint.state},
         {"earlier", to_value(checkpoint.earlier)},
         {"weights", with_references(checkpoint.weights.value(), checkpoint.state)}}));
    if (clients == nullptr) return;
    for (const std::string& id : clients->ids()) add(Value::tuple({id, clients->get(id)}));
  });
}

void remove_torn_checkpoints(const fs::path& folder) {
  for (const std::string& name : list_folder(folder / layout::kCheckpoints)) {
    if (name.ends_with(".partial")) fs::remove(folder / layout::kCheckpoints / name);
  }
}

void prune_checkpoints(const fs::path& folder, const KeptCheckpoints& kept) {
  const std::vector<fs::path> files = list_checkpoints(folder);
  for (size_t index = kept.newest; index < files.size(); ++index) {
    if (round_of_checkpoint(files[index]) != kept.round) fs::remove(files[index]);
  }
}

void carry_checkpoints(const fs::path& from, const fs::path& to, int64_t round,
                       const KeptCheckpoints& kept) {
  int64_t count = 1;
  for (const fs::path& file : list_checkpoints(from)) {
    const int64_t own = round_of_checkpoint(file);
    if (own >= round || (++count > kept.newest && own != kept.round)) continue;
    make_folder(to / layout::kCheckpoints);
    // No checkpoint is ever changed in place.
    std::error_code has_no_links;
    fs::create_hard_link(file, checkpoint_in(to, own), has_no_links);
    if (has_no_links) fs::copy_file(file, checkpoint_in(to, own));
  }
}

CheckpointReader::CheckpointReader(const fs::path& file) : archive_(file) {
  const Value head = archive_.next();
  with_context([&] { return file.string() + ": not a valid checkpoint"; },
               [&] {
                 checkpoint_ = {to_identity(head["identity"]), to_history(head["history"]),
                                head["rounds_spent"].item<int64_t>(), head["state"]};
                 if (archive_.version() == 1) return;
                 checkpoint_.earlier = to_journal_mark(head["earlier"]);
                 checkpoint_.weights = without_references(head["weights"], checkpoint_.state);
               });
}

void CheckpointReader::read_clients(ClientStateStore& clients) {
  while (!archive_.at_end()) {
    const Value entry = archive_.next();
    clients.stage(entry[size_t{0}].item<std::string>(), entry[1]);
    clients.commit();
  }
}

std::optional<Value> CheckpointReader::find_client(const std::string& id) {
  while (!archive_.at_end()) {
    const Value entry = archive_.next();
    if (entry[size_t{0}].item<std::string>() == id) return entry[1];
  }
  return std::nullopt;
}

std::optional<int64_t> read_ledger(const fs::path& folder) {
  if (!fs::exists(folder / layout::kLedger)) return std::nullopt;
  constexpr int64_t kMostBytes = 4096;
  const std::string file = folder / layout::kLedger;
  try {
    const toml::table ledger = toml::parse(read_small_file(file, kMostBytes));
    if (ledger["hansa_format_version"].value_exact<int64_t>() != kLedgerVersion)
      throw ValueError("{}: expected hansa_format_version = {}", file, kLedgerVersion);
    const int64_t spent = ledger["rounds_spent"].value_exact<int64_t>().value_or(-1);
    if (spent < 0) throw ValueError("{}: expected rounds_spent, with a count", file);
    return spent;
  } catch (const toml::parse_error& error) {
    throw ValueError("{}: the file is damaged: {}", file, error.description());
  }
}

void write_ledger(const fs::path& folder, int64_t rounds_spent) {
  write_atomically(
      folder / layout::kLedger,
      fmt::format("hansa_format_version = {}\nrounds_spent = {}\n", kLedgerVersion, rounds_spent));
}

}  // namespace hansa::program
