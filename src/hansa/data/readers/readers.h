// Internal. A reader for each format, and what they share. `read_source` puts them together.
#pragma once

#include <filesystem>
#include <functional>

#include "hansa/data/source.h"

namespace hansa::data::internal {

// Each reads `source.path`, and the test examples that are kept with it.

RawData read_cifar_source(const Source& source, const ReadOptions& options);
RawData read_csv_source(const Source& source, const ReadOptions& options);
RawData read_hdf5_source(const Source& source, const ReadOptions& options);
RawData read_leaf_source(const Source& source, const ReadOptions& options);
RawData read_npz_source(const Source& source, const ReadOptions& options);
RawData read_sqlite_source(const Source& source, const ReadOptions& options);
RawData read_text_source(const Source& source, const ReadOptions& options);
RawData read_tfrecord_source(const Source& source, const ReadOptions& options);

/// Gives TFF's Shakespeare, whose only column is `snippets`, the form that `read_text_source`
/// gives.
void read_snippets_as_text(RawData& data, int64_t sequence_length);

/// What the label's column may be called, if the user does not say.
const std::vector<std::string>& usual_label_names();
/// Whether a column may be needed. Others are left unread, so that they cannot be in the way.
bool is_wanted(std::string_view name, const Roles& roles);
/// For a message about a feature that is not there.
std::string features_key(const Roles& roles);

/// The ids of clients who each have one of these files. Throws a `ValueError` if two are the same.
std::vector<std::string> ids_of_files(const std::filesystem::path& folder,
                                      const std::vector<std::string>& names);

/// Reads a client's file, leaving the file's name out of errors. Null stands for no examples.
using FileReader = std::function<TablePtr(const std::filesystem::path& file)>;
ClientDataPtr file_per_client(const std::filesystem::path& folder, std::vector<std::string> names,
                              FileReader read);

/// Clients who are read one at a time by `read`, whose errors name the place. It may give null for
/// no examples. The first client that has any sets the type that all must have. `sizes` is empty,
/// or has a hint for each.
ClientDataPtr lazy_clients(std::vector<std::string> ids,
                           std::function<TablePtr(size_t, const std::string& id)> read,
                           const std::string& origin, std::vector<int64_t> sizes = {});

}  // namespace hansa::data::internal
