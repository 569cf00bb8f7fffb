// Internal. What the formats' readers share. `read_source` puts them together.
#pragma once

#include <filesystem>
#include <functional>

#include "hansa/data/format_defs.h"

namespace hansa::data::internal {

// Parameters that several formats have.

declared::Parameter encoding_parameter();
declared::Parameter sequence_length_parameter();

/// Gives TFF's Shakespeare, whose only column is `snippets`, the form that text files have.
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
