// TFF's HDF5 files, /examples/CLIENT/FEATURE, read a client at a time.
#include <hdf5.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

#include "hansa/base/limits.h"
#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

/// Held for every call of the library, which most builds do not make safe for threads.
class Lock {
 public:
  Lock() : lock_(mutex()) {
    // The library would print its errors. A thread-safe build keeps this setting per thread.
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }

 private:
  static std::mutex& mutex() {
    static std::mutex mutex;
    // A child that is forked while another thread reads would find the library in mid-call.
    [[maybe_unused]] static const int status =
        pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
    return mutex;
  }
  std::scoped_lock<std::mutex> lock_;
};

/// Returns `status`, unless it is the library's sign of failure.
template <typename T>
T checked(T status, std::string_view action) {
  if (status >= 0) return status;
  std::string cause;
  const auto keep_deepest = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, &cause);
  throw ValueError("cannot {}: {}", action, cause.substr(0, 200));
}

/// An open object of any kind.
class Object {
 public:
  Object(hid_t id, std::string_view action) : id_(checked(id, action)) {}
  ~Object() { H5Idec_ref(id_); }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// A group is opened by its address, since a search by name grows with the population.
#if H5_VERSION_GE(1, 12, 0)
using Address = H5O_token_t;
Address address_of(const H5L_info_t& link) { return link.u.token; }
hid_t open_at(hid_t file, Address address) { return H5Oopen_by_token(file, address); }
#else
using Address = haddr_t;
Address address_of(const H5L_info_t& link) { return link.u.address; }
hid_t open_at(hid_t file, Address address) { return H5Oopen_by_addr(file, address); }
#endif

struct Member {
  std::string name;
  Address address;
  /// Whether it only points elsewhere, perhaps into another file.
  bool is_link;
};

/// Sorted by name.
std::vector<Member> members_of(hid_t group, int64_t most) {
  if (H5Iget_type(group) != H5I_GROUP) throw ValueError("expected a group, got a dataset");
  struct Found {
    std::vector<Member> members;
    int64_t most;
  } found{{}, most};
  const auto add = [](hid_t, const char* name, const H5L_info_t* link, void* data) -> herr_t {
    Found& all = *static_cast<Found*>(data);
    all.members.push_back({name, address_of(*link), link->type != H5L_TYPE_HARD});
    return std::ssize(all.members) > all.most ? 1 : 0;
  };
  if (checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &found),
              "list a group") > 0) {
    throw LimitError("a group has more than the limit of {} members", most);
  }
  std::sort(found.members.begin(), found.members.end(),
            [](const Member& a, const Member& b) { return a.name < b.name; });
  return std::move(found.members);
}

hid_t open_member(hid_t file, const Member& member) {
  if (member.is_link) throw ValueError("it is a link, and links are not followed; store a copy");
  return open_at(file, member.address);
}

/// The dtype that holds a stored type of numbers, and the library's name for it.
std::pair<DType, hid_t> number_type(hid_t stored) {
  const size_t size = H5Tget_size(stored);
  const H5T_class_t kind = H5Tget_class(stored);
  if (kind == H5T_FLOAT && size <= 8) {
    return size <= 4 ? std::pair(DType::kFloat32, H5T_NATIVE_FLOAT)
                     : std::pair(DType::kFloat64, H5T_NATIVE_DOUBLE);
  }
  // h5py stores booleans as an enumeration of two.
  if (kind == H5T_ENUM && size == 1 && H5Tget_nmembers(stored) == 2) return {DType::kBool, stored};
  if (kind == H5T_INTEGER) {
    using Choice = std::pair<DType, hid_t>;
    const bool is_signed = H5Tget_sign(stored) != H5T_SGN_NONE;
    for (const auto& [with_sign, without] :
         {std::pair(Choice(DType::kInt8, H5T_NATIVE_INT8), Choice(DType::kUInt8, H5T_NATIVE_UINT8)),
          {{DType::kInt16, H5T_NATIVE_INT16}, {DType::kUInt16, H5T_NATIVE_UINT16}},
          {{DType::kInt32, H5T_NATIVE_INT32}, {DType::kUInt32, H5T_NATIVE_UINT32}},
          {{DType::kInt64, H5T_NATIVE_INT64}, {DType::kUInt64, H5T_NATIVE_UINT64}}}) {
      if (size <= size_of(without.first)) return is_signed ? with_sign : without;
    }
  }
  throw ValueError("expected numbers, booleans or strings; list the `features` without it");
}

void read_all(hid_t dataset, hid_t type, void* to) {
  checked(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to), "read it");
}

Tensor read_strings(hid_t dataset, hid_t type, const Shape& shape) {
  Tensor strings(DType::kString, shape);
  const std::span texts = strings.mutable_values<std::string>();
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(texts.size());
    read_all(dataset, type, pointers.data());
    for (size_t index = 0; index < texts.size(); ++index) {
      if (pointers[index] != nullptr) texts[index] = pointers[index];
      H5free_memory(pointers[index]);
    }
    return strings;
  }
  const size_t width = H5Tget_size(type);
  std::string bytes(width * texts.size(), '\0');
  read_all(dataset, type, bytes.data());
  for (size_t index = 0; index < texts.size(); ++index) {
    const std::string_view text = std::string_view(bytes).substr(index * width, width);
    texts[index] = text.substr(0, text.find_last_not_of('\0') + 1);
  }
  return strings;
}

/// `bytes` counts what the client's features have taken so far.
Tensor read_dataset(hid_t dataset, uint64_t file_size, uint64_t& bytes) {
  if (H5Iget_type(dataset) != H5I_DATASET) throw ValueError("expected a dataset, got a group");
  const Object creation(H5Dget_create_plist(dataset), "read its layout");
  if (H5Pget_external_count(creation) > 0 || H5Pget_layout(creation) == H5D_VIRTUAL) {
    throw ValueError("its values are in other files, which are not read; store a copy");
  }
  const Object space(H5Dget_space(dataset), "read its shape");
  std::vector<hsize_t> dims(checked(H5Sget_simple_extent_ndims(space), "read its shape"));
  if (dims.empty()) throw ValueError("expected a row per example, got a scalar");
  checked(H5Sget_simple_extent_dims(space, dims.data(), nullptr), "read its shape");
  const Object type(H5Dget_type(dataset), "read its type");
  const bool is_text = H5Tget_class(type) == H5T_STRING;
  // As a double, the size cannot overflow.
  auto size = static_cast<double>(std::max(H5Tget_size(type), is_text ? sizeof(std::string) : 1));
  for (const hsize_t dim : dims) size *= static_cast<double>(std::max<hsize_t>(dim, 1));
  if (size + static_cast<double>(bytes) > limits::kDataFileBytes) {
    throw LimitError("with the shape [{}], the client is past the limit of {} GiB", join(dims, ","),
                     limits::kDataFileBytes >> 30);
  }
  bytes += static_cast<uint64_t>(size);
  check_expansion(file_size, bytes);
  const Shape shape(std::vector<int64_t>(dims.begin(), dims.end()));
  if (shape.elements() == 0) return {DType::kFloat32, shape};
  if (is_text) return read_strings(dataset, type, shape);
  const auto [dtype, native] = number_type(type);
  Tensor values(dtype, shape);
  read_all(dataset, native, values.mutable_raw());
  if (dtype == DType::kBool) {
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(values.mutable_raw()), values.size()))
      byte = byte != 0;
  }
  return values;
}

class File {
 public:
  explicit File(const Source& source)
      : path_(source.path.string()), size_(size_of_file(source.path)), roles_(source.roles) {}

  ~File() {
    const Lock lock;
    file_.reset();
  }

  /// Returns the clients' ids.
  std::vector<std::string> open() {
    const Lock lock;
    const Object access(H5Pcreate(H5P_FILE_ACCESS), "start the HDF5 library");
    // Cached metadata takes many times its size on disk, and a client is seldom read twice running.
    H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    checked(H5Pget_mdc_config(access, &cache), "start the HDF5 library");
    cache.max_size = cache.initial_size;
    checked(H5Pset_mdc_config(access, &cache), "start the HDF5 library");
    file_.emplace(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access), "open it as an HDF5 file");

    const Object root(H5Gopen2(*file_, "/", H5P_DEFAULT), "open its root");
    const std::vector<Member> top = members_of(root, limits::kClients);
    const auto examples = std::find_if(
        top.begin(), top.end(), [](const Member& member) { return member.name == "examples"; });
    if (examples == top.end()) {
      throw ValueError(
          "expected TFF's layout, /examples/CLIENT/FEATURE, but there is no /examples");
    }
    clients_ = with_context([] { return "/examples"; },
                            [&] {
                              return members_of(Object(open_member(*file_, *examples), "open it"),
                                                limits::kClients);
                            });
    std::vector<std::string> ids;
    ids.reserve(clients_.size());
    for (Member& client : clients_) ids.push_back(std::move(client.name));
    return ids;
  }

  TablePtr read(size_t client, const std::string& id) const {
    std::string origin = fmt::format("{}: client {}", path_, quote_cell(id));
    return with_context(
        [&] { return origin; },
        [&]() -> TablePtr {
          const Lock lock;
          const Object group(open_member(*file_, clients_[client]), "open it");
          std::vector<Column> columns;
          uint64_t bytes = 0;
          for (const Member& feature : members_of(group, limits::kColumns)) {
            if (!is_wanted(feature.name, roles_)) continue;
            Tensor values =
                with_context([&] { return feature.name; },
                             [&] {
                               return read_dataset(Object(open_member(*file_, feature), "open it"),
                                                   size_, bytes);
                             });
            columns.push_back({feature.name, std::move(values), std::nullopt, origin});
          }
          if (columns.empty()) return nullptr;
          const auto table = std::make_shared<const Table>(std::move(columns));
          return table->size() > 0 ? table : nullptr;
        });
  }

 private:
  std::string path_;
  uint64_t size_;
  Roles roles_;
  std::optional<Object> file_;
  std::vector<Member> clients_;
};

RawData read_hdf5_source(const Source& source, const ReadOptions& /*options*/) {
  const auto file = in_file(source.path, [&] { return std::make_shared<File>(source); });
  std::vector<std::string> ids = in_file(source.path, [&] { return file->open(); });
  return {.train = {nullptr, lazy_clients(std::move(ids), std::bind_front(&File::read, file),
                                          source.path.string())}};
}

}  // namespace

FormatDef tff_hdf5_def() {
  return {.format = Format::kTffHdf5,
          .declaration = {"tff_hdf5", "A file", {sequence_length_parameter().or_absent()}},
          .read = read_hdf5_source,
          .own_clients = "Yes",
          .is_database = true};
}

}  // namespace hansa::data::internal
