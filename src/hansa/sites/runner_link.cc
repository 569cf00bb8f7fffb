#include "hansa/sites/runner_link.h"

#include "hansa/sites/stream.h"

namespace hansa::sites {

using wire::FromRunner;
using wire::ToSite;

ToSite RunnerLink::receive() const {
  const std::optional<std::string> bytes = pipe_.receive();
  ToSite message;
  if (!bytes || !message.ParseFromString(*bytes)) throw LinkLost();
  return message;
}

void RunnerLink::send(const FromRunner& message) const {
  if (!pipe_.send(message.SerializeAsString())) throw LinkLost();
}

void RunnerLink::receive_tensors(ToSite message, const TakePieces& take) const {
  take([&] {
    expect(message, ToSite::kPiece);
    return std::move(*std::exchange(message, receive()).mutable_piece());
  });
  expect(message, ToSite::kEnd);
}

wire::Program RunnerLink::fetch_program() const {
  FromRunner request;
  request.mutable_message()->mutable_program_wanted();
  send(request);
  ToSite message = receive();
  expect(message, ToSite::kProgram);
  return std::move(*message.mutable_program());
}

void RunnerLink::fetch_assets(const std::vector<std::string>& hashes,
                              const TakePieces& take) const {
  FromRunner request;
  for (const std::string& hash : hashes)
    request.mutable_message()->mutable_assets_wanted()->add_hashes(hash);
  send(request);
  receive_tensors(receive(), take);
}

}  // namespace hansa::sites
