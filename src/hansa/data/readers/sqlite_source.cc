// TFF's SQLite files, read a client at a time and never written to.
#include "hansa/data/readers/sqlite_source.h"

#include <sqlite3.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <numeric>

#include "hansa/base/interrupt.h"
#include "hansa/base/limits.h"
#include "hansa/base/suggest.h"
#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"
#include "hansa/data/readers/tf_example.h"

namespace hansa::data::internal {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// Reading a database in WAL mode would make files beside it, unless it is declared immutable. That
/// is done only if no journal holds a part of its content.
std::string uri_of(const fs::path& path) {
  std::string uri = "file://";
  for (const unsigned char letter : fs::absolute(path).string()) {
    uri += letter == '/' ? "/" : fmt::format("%{:02X}", letter);
  }
  bool has_journal = false;
  for (const char* ending : {"-wal", "-journal"}) {
    std::error_code absent;
    const uint64_t size = fs::file_size(fs::canonical(path, absent).string() + ending, absent);
    has_journal = has_journal || (!absent && size > 0);
  }
  return uri + (has_journal ? "?mode=ro" : "?immutable=1");
}

class Database {
 public:
  explicit Database(const std::string& uri) : handle_(nullptr, sqlite3_close_v2) {
    sqlite3* opened = nullptr;
    const int status =
        sqlite3_open_v2(uri.c_str(), &opened,
                        SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(opened);
    if (status != SQLITE_OK) throw FileError("cannot read the file: {}", sqlite3_errstr(status));
    // A view could run for ever, and the schema is a stranger's.
    sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  }

  sqlite3* get() const { return handle_.get(); }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Query {
 public:
  Query(const Database& database, const std::string& sql)
      : database_(database.get()), statement_(nullptr, sqlite3_finalize) {
    sqlite3_stmt* prepared = nullptr;
    const int status = sqlite3_prepare_v2(database_, sql.c_str(), -1, &prepared, nullptr);
    statement_.reset(prepared);
    if (status != SQLITE_OK) fail(status);
  }

  /// Starts again, with these values for ?1, ?2 and so on.
  template <typename... Values>
  Query& with(const Values&... values) {
    sqlite3_reset(statement_.get());
    int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  bool next() {
    const int status = sqlite3_step(statement_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) fail(status);
    return status == SQLITE_ROW;
  }

  bool is_null(int column) { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }
  int64_t integer(int column) { return sqlite3_column_int64(statement_.get(), column); }
  /// Until the next row.
  std::string_view text(int column) {
    const unsigned char* start = sqlite3_column_text(statement_.get(), column);
    return {reinterpret_cast<const char*>(start), size(column)};
  }
  std::string_view blob(int column) {
    const void* start = sqlite3_column_blob(statement_.get(), column);
    return {static_cast<const char*>(start), size(column)};
  }

 private:
  size_t size(int column) { return sqlite3_column_bytes(statement_.get(), column); }
  void bind(int index, int64_t value) { sqlite3_bind_int64(statement_.get(), index, value); }
  void bind(int index, const std::string& value) {
    sqlite3_bind_text64(statement_.get(), index, value.data(), value.size(), SQLITE_TRANSIENT,
                        SQLITE_UTF8);
  }

  [[noreturn]] void fail(int status) const {
    throw ValueError(
        "{}{}", sqlite3_errmsg(database_),
        status == SQLITE_NOTADB  ? "; if it is packed, unpack it first, as with `unlzma`"
        : status == SQLITE_ERROR ? "; expected TFF's tables `examples` and `client_metadata`"
                                 : "");
  }

  sqlite3* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

constexpr const char* kByRange =
    "SELECT serialized_example_proto FROM examples WHERE rowid BETWEEN ?1 AND ?2 ORDER BY rowid";

bool has_index(const Database& database, const std::string& by_client) {
  for (Query plan(database, "EXPLAIN QUERY PLAN " + by_client); plan.next();) {
    if (plan.text(3).find("client_id=?") != std::string_view::npos) return true;
  }
  return false;
}

/// The clients of one split or, without a name, of all.
class Split {
 public:
  Split(const Source& source, const std::optional<std::string>& name)
      : path_(source.path.string()),
        uri_(uri_of(source.path)),
        name_(name.value_or("")),
        is_all_(!name),
        roles_(source.roles) {}

  /// Returns the ids. Without an index, it also notes which rows are whose, in one scan.
  Names open(const Database& database) {
    std::vector<std::pair<std::string, int64_t>> clients;
    Query listed(database,
                 "SELECT client_id, num_examples FROM client_metadata WHERE " + in_split("?1"));
    for (listed.with(name_); listed.next();) {
      if (listed.is_null(0)) throw ValueError("client_metadata has a row without a client_id");
      clients.emplace_back(listed.text(0), listed.is_null(1) ? -1 : listed.integer(1));
      if (std::ssize(clients) > limits::kClients) {
        throw LimitError("it has more than the limit of {} clients", limits::kClients);
      }
    }
    std::sort(clients.begin(), clients.end());
    Names ids;
    ids.reserve(clients.size());
    for (auto& [id, size] : clients) {
      if (!ids.empty() && ids.back() == id) {
        if (is_all_) continue;
        throw ValueError("client_metadata lists the client {} twice in '{}'", quote_cell(id),
                         name_);
      }
      ids.push_back(std::move(id));
      sizes_.push_back(size);
    }
    is_indexed_ = has_index(database, by_client());
    if (!is_indexed_) find_runs(database, ids);
    return ids;
  }

  const std::vector<int64_t>& sizes() const { return sizes_; }

  TablePtr read(size_t client, const std::string& id) {
    std::string origin = fmt::format("{}: client {} of '{}'", path_, quote_cell(id), name_);
    return with_context(
        [&] { return origin; },
        [&] {
          const Names records = fetch(client, id);
          if (sizes_[client] >= 0 && sizes_[client] != std::ssize(records)) {
            throw ValueError("client_metadata gives it {} examples, but the file has {}",
                             sizes_[client], records.size());
          }
          return parse_examples(std::vector<std::string_view>(records.begin(), records.end()),
                                roles_, origin);
        });
  }

  Names fetch(size_t client, const std::string& id) {
    std::unique_ptr<Connection> connection;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!connection)
      connection = std::make_unique<Connection>(uri_, is_indexed_ ? by_client() : kByRange);
    Names records;
    uint64_t bytes = 0;
    const auto take = [&](Query& query) {
      while (query.next()) {
        bytes += records.emplace_back(query.blob(0)).size();
        if (bytes > limits::kDataFileBytes) {
          throw LimitError("it has more than the limit of {} GiB", limits::kDataFileBytes >> 30);
        }
      }
    };
    if (is_indexed_) {
      take(connection->query.with(id, name_));
    } else {
      for (size_t run = starts_[client]; run < starts_[client + 1]; ++run) {
        take(connection->query.with(runs_[run].first, runs_[run].last));
      }
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(connection));
    return records;
  }

 private:
  /// Rows that follow one another and are one client's.
  struct Run {
    int64_t first;
    int64_t last;
    size_t client;
  };
  struct Connection {
    Connection(const std::string& uri, const std::string& sql)
        : database(uri), query(database, sql) {}
    Database database;
    Query query;
  };

  /// A condition on rows, given the parameter that `name_` is bound to.
  std::string in_split(std::string_view parameter) const {
    return fmt::format("{} = {}", is_all_ ? parameter : "split_name", parameter);
  }

  std::string by_client() const {
    return fmt::format(
        "SELECT serialized_example_proto FROM examples WHERE client_id = ?1 AND {} ORDER BY rowid",
        in_split("?2"));
  }

  void find_runs(const Database& database, const Names& ids) {
    Query rows(database,
               fmt::format("SELECT rowid, client_id FROM examples WHERE {} ORDER BY rowid",
                           in_split("?1")));
    for (rows.with(name_); rows.next();) {
      const int64_t row = rows.integer(0);
      if (row % 256 == 0) check_interruption();
      const std::string_view id = rows.text(1);
      if (!runs_.empty() && row > runs_.back().last && runs_.back().last == row - 1 &&
          ids[runs_.back().client] == id) {
        runs_.back().last = row;
      } else if (const auto found = std::lower_bound(ids.begin(), ids.end(), id);
                 found != ids.end() && *found == id) {
        runs_.push_back({row, row, static_cast<size_t>(found - ids.begin())});
      }
    }
    std::sort(runs_.begin(), runs_.end(), [](const Run& a, const Run& b) {
      return std::tie(a.client, a.first) < std::tie(b.client, b.first);
    });
    starts_.resize(ids.size() + 1);
    for (const Run& run : runs_) ++starts_[run.client + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  std::string path_;
  std::string uri_;
  std::string name_;
  bool is_all_;
  Roles roles_;
  /// By client; -1 if the file does not say.
  std::vector<int64_t> sizes_;
  bool is_indexed_ = false;
  /// In the clients' order, and where each client's begin.
  std::vector<Run> runs_;
  std::vector<size_t> starts_;
  /// A thread takes a connection for as long as it reads.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

std::string checked_split(const Names& splits, const std::string& name) {
  if (std::count(splits.begin(), splits.end(), name) == 0) {
    throw ValueError("there is no split '{}'{}", name, suggest(name, splits));
  }
  return name;
}

std::string choose_split(const Names& splits, const std::string& given) {
  if (!given.empty()) return checked_split(splits, given);
  if (splits.empty()) throw ValueError("client_metadata lists no clients");
  if (splits.size() == 1) return splits.front();
  Names found;
  for (const std::string& split : splits) {
    // EMNIST has two, and this is the one that TFF loads by default.
    if (split == "digits_only_train") return split;
    if (split.ends_with("train")) found.push_back(split);
  }
  if (found.size() != 1) throw ValueError("set `split` to one of {}", join(splits));
  return found.front();
}

/// Empty if there is none.
std::string choose_test_split(const Names& splits, const std::string& given, std::string train) {
  if (!given.empty()) return checked_split(splits, given);
  if (!train.ends_with("train")) return "";
  const std::string test = train.replace(train.size() - 5, 5, "test");
  return std::count(splits.begin(), splits.end(), test) > 0 ? test : "";
}

RawData read_sqlite_source(const Source& source, const ReadOptions& options) {
  std::vector<std::pair<std::shared_ptr<Split>, Names>> opened;
  in_file(source.path, [&] {
    size_of_file(source.path);
    const Database database(uri_of(source.path));
    Names splits;
    for (Query names(database, "SELECT DISTINCT split_name FROM client_metadata ORDER BY 1");
         names.next();) {
      splits.emplace_back(names.text(0));
    }
    const std::string train = choose_split(splits, source.split);
    const std::string test = choose_test_split(splits, source.test_split, train);
    for (const std::string& name :
         options.with_test && !test.empty() ? Names{train, test} : Names{train}) {
      const auto split = std::make_shared<Split>(source, name);
      opened.emplace_back(split, split->open(database));
    }
  });
  RawData data;
  for (auto& [split, ids] : opened) {
    (data.train ? data.test : data.train).clients = lazy_clients(
        std::move(ids), std::bind_front(&Split::read, split), source.path.string(), split->sizes());
  }
  return data;
}

}  // namespace

SqliteRecords open_sqlite_records(const fs::path& path, const std::optional<std::string>& split) {
  return in_file(path, [&] {
    size_of_file(path);
    const auto clients = std::make_shared<Split>(Source{.path = path}, split);
    const Names ids = clients->open(Database(uri_of(path)));
    const auto read = [=](size_t client) {
      return in_file(path, [&] { return clients->fetch(client, ids.at(client)); });
    };
    return SqliteRecords{ids, read};
  });
}

FormatDef tff_sqlite_def() {
  return {.format = Format::kTffSqlite,
          .declaration = {"tff_sqlite",
                          "A file",
                          {declared::text("split").or_absent(),
                           declared::text("test_split").or_absent(),
                           sequence_length_parameter().or_absent()}},
          .read = read_sqlite_source,
          .own_clients = "Yes",
          .own_test = "A split",
          .is_database = true};
}

}  // namespace hansa::data::internal
