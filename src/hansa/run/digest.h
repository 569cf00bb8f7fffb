// Internal. Digests that tell whether content has changed. They are stored, so they never change.
#pragma once

#include <cstdint>
#include <filesystem>

#include "hansa/data/client_data.h"

namespace hansa::program {

uint64_t digest_of_file(const std::filesystem::path& path);

/// `digest`, followed by a client's id and examples.
uint64_t extend_digest(uint64_t digest, const std::string& id, const data::Examples& examples);
/// Of every client, in order.
uint64_t digest_of_all(const data::ClientData& clients);

}  // namespace hansa::program
