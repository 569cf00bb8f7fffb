#include "hansa/data/source.h"

#include <algorithm>

#include "hansa/data/cells.h"
#include "hansa/data/input.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data {
namespace internal {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using ClientReader = std::function<TablePtr(size_t, const std::string&)>;

class LazyClients : public ClientData {
 public:
  LazyClients(Names ids, ClientReader read, const std::string& origin, std::vector<int64_t> sizes)
      : ids_(std::move(ids)), read_(std::move(read)), sizes_(std::move(sizes)) {
    for (size_t client = 0; client < ids_.size() && !none_; ++client) {
      if (TablePtr table = read_(client, ids_[client])) {
        const Examples no_rows{std::move(table), Tensor(DType::kInt64, {0})};
        none_ = concatenate({&no_rows, 1});
      }
    }
    if (!none_) throw ValueError("{}: it has no examples", origin);
  }

  size_t size() const override { return ids_.size(); }
  std::string id(size_t client) const override { return ids_.at(client); }
  const Type& batch_type() const override { return none_->batch_type(); }
  int64_t size_hint(size_t client) const override {
    return sizes_.empty() ? 0 : std::max<int64_t>(sizes_.at(client), 0);
  }

  Examples load(size_t client) const override {
    const TablePtr table = read_(client, ids_.at(client));
    if (table && table->batch_type() != batch_type()) {
      throw ValueError("{}: its examples are {}, but those of {} are {}",
                       table->columns().front().origin, table->batch_type(),
                       none_->columns().front().origin, batch_type());
    }
    return all_examples(table ? table : none_);
  }

 private:
  Names ids_;
  ClientReader read_;
  std::vector<int64_t> sizes_;
  /// The table of a client without examples.
  TablePtr none_;
};

RawData read_path(Source source, const ReadOptions& options) {
  const FormatDef& def = def_of(source.format);
  source.options = def.declaration.complete(std::move(source.options));
  def.declaration.check_bounds(source.options);
  RawData data = def.read(source, options);
  data.origin = source.path.string();
  data.test_is_named = !source.test_split.empty();
  Roles& roles = data.roles;
  if (roles.label.empty()) roles.label = source.roles.label;
  if (roles.client.empty()) roles.client = source.roles.client;
  if (roles.features.empty()) roles.features = source.roles.features;
  if (roles.categorical.empty()) roles.categorical = source.roles.categorical;
  if (!roles.inputs) roles.inputs = source.roles.inputs;
  if (!roles.targets) roles.targets = source.roles.targets;
  if (roles.weight.empty()) roles.weight = source.roles.weight;
  const Names names = names_of(data.train.batch_type());
  // CIFAR-100's other label would give the answer away.
  if (roles.features.empty() && names == Names{"coarse_label", "image", "label"}) {
    roles.features = {"image"};
  }
  if (!options.as_stored && names == Names{"snippets"} && !data.train.table &&
      data.train.batch_type()[0].spec() == TensorSpec{DType::kString, {kUnknown}}) {
    read_snippets_as_text(data, source.sequence_length);
  }
  return data;
}

}  // namespace

declared::Parameter encoding_parameter() {
  return declared::text("encoding", Source().encoding).or_absent();
}

declared::Parameter sequence_length_parameter() {
  return declared::integer("sequence_length", Source().sequence_length)
      .within(1, limits::kSequenceLength);
}

const Names& usual_label_names() {
  static const Names names = {"label", "labels", "y", "target"};
  return names;
}

bool is_wanted(std::string_view name, const Roles& roles) {
  return roles.features.empty() || has_name(roles.features, name) ||
         has_name(Names{roles.label, roles.client, roles.weight, "snippets"}, name) ||
         (roles.targets ? has_name(roles.targets->all_columns(), name)
                        : roles.label.empty() && has_name(usual_label_names(), name));
}

std::string features_key(const Roles& roles) {
  return roles.inputs && roles.inputs->type.is_struct()
             ? "`inputs`, which by default have the names of the model's"
             : "`features`";
}

Names ids_of_files(const fs::path& folder, const Names& names) {
  Names ids;
  ids.reserve(names.size());
  for (const std::string& name : names) ids.push_back(stem_of(name));
  std::vector<std::string_view> sorted(ids.begin(), ids.end());
  std::sort(sorted.begin(), sorted.end());
  if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end()) {
    throw ValueError("{}: two files would both be the client '{}'; remove or rename one",
                     folder.string(), *twice);
  }
  return ids;
}

ClientDataPtr file_per_client(const fs::path& folder, Names names, FileReader read) {
  Names ids = ids_of_files(folder, names);
  // The process may change its working directory before a client is loaded.
  auto read_client = [folder = fs::absolute(folder), names = std::move(names),
                      read = std::move(read)](size_t client, const std::string& /*id*/) {
    const fs::path path = folder / names[client];
    return in_file(path, [&] { return read(path); });
  };
  return lazy_clients(std::move(ids), std::move(read_client), folder.string());
}

ClientDataPtr lazy_clients(Names ids, ClientReader read, const std::string& origin,
                           std::vector<int64_t> sizes) {
  return std::make_shared<LazyClients>(std::move(ids), std::move(read), origin, std::move(sizes));
}

}  // namespace internal

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names = declared::names_of(internal::format_defs());
  return names;
}

RawData read_source(const Source& source, const ReadOptions& options) {
  if (source.test_path.empty()) return internal::read_path(source, options);
  Source part = source;
  part.test_split.clear();
  ReadOptions own = options;
  own.with_test = false;
  RawData data = internal::read_path(part, own);
  data.test_fraction = 0;
  data.test_is_named = true;
  if (!options.with_test) return data;
  part.path = source.test_path;
  part.roles = data.roles;
  part.roles.categorical.insert(part.roles.categorical.end(), data.text_columns.begin(),
                                data.text_columns.end());
  part.split = source.test_split;
  own.with_test = part.split.empty();
  own.needs_clients = false;
  RawData other = internal::read_path(part, own);
  data.test = other.test ? other.test : other.train;
  return data;
}

}  // namespace hansa::data
