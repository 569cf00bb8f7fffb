#include "hansa/run/digest.h"

#include <farmhash.h>

#include "hansa/base/file.h"
#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"

namespace hansa::program {

uint64_t digest_of_file(const std::filesystem::path& path) {
  constexpr int64_t kPiece = int64_t{1} << 18;
  InputFile file(path);
  uint64_t digest = 0;
  std::string piece;
  for (int64_t left = file.size(); left > 0; left -= std::ssize(piece)) {
    check_interruption();
    piece.resize(std::min(left, kPiece));
    file.read(piece.data(), piece.size());
    digest = derive_key(digest, util::Fingerprint64(piece.data(), piece.size()));
  }
  return digest;
}

uint64_t extend_digest(uint64_t digest, const std::string& id, const data::Examples& examples) {
  digest = derive_key(digest, id);
  for (const data::Column& column : examples.table->columns()) {
    if (column.values.dtype() == DType::kString) {
      for (const int64_t row : examples.rows.values<int64_t>()) {
        const Tensor texts = column.values.row(row);
        for (const std::string& text : texts.values<std::string>())
          digest = derive_key(digest, text);
      }
    }
    if (!is_plain(column.values.dtype())) continue;
    const auto* start = static_cast<const char*>(column.values.raw());
    const size_t bytes = data::row_bytes(column.values);
    for (const int64_t row : examples.rows.values<int64_t>()) {
      digest = derive_key(digest, util::Fingerprint64(start + row * bytes, bytes));
    }
  }
  return digest;
}

uint64_t digest_of_all(const data::ClientData& clients) {
  uint64_t digest = 0;
  for (size_t client = 0; client < clients.size(); ++client) {
    check_interruption();
    digest = extend_digest(digest, clients.id(client), clients.load(client));
  }
  return digest;
}

}  // namespace hansa::program
