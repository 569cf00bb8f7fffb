#include "hansa/ranks/shared_assets.h"

#include "hansa/formats/computation_format.h"

namespace hansa::internal {
namespace {

constexpr Message::Kind kAssets = Message::Kind::kAssets;

/// A struct with a field for each, under its hash.
Type list_of(const Assets& assets) {
  std::vector<Field> fields;
  for (const auto& [hash, asset] : assets) fields.push_back({hash, Type(asset.spec())});
  return Type::structure(std::move(fields));
}

}  // namespace

Assets share_assets(Meeting& meeting, const Assets& assets) {
  const Message order =
      meeting.order([&] { return Message{.text = serialize_type(list_of(assets))}; });
  const Type list = deserialize_type(order.text);
  const std::vector<Field>& fields = list.fields();
  if (meeting.leads()) {
    for (int rank = 1; rank < meeting.size(); ++rank) {
      Message answer{.kind = kAssets};
      const Message request = meeting.receive(kAssets, rank);
      for (const int64_t index : request.numbers)
        answer.tensors.push_back(assets.at(fields.at(index).name));
      meeting.send(rank, std::move(answer));
    }
    return assets;
  }
  Assets shared;
  std::vector<int64_t> wanted;
  for (int64_t index = 0; index < std::ssize(fields); ++index) {
    if (std::optional<Tensor> own = find_asset(fields[index].name, fields[index].type.spec())) {
      shared.emplace(fields[index].name, *std::move(own));
    } else {
      wanted.push_back(index);
    }
  }
  meeting.send(0, {.kind = kAssets, .numbers = wanted});
  const Message answer = meeting.receive(kAssets, 0);
  for (size_t place = 0; place < wanted.size(); ++place) {
    const std::string& hash = fields[wanted[place]].name;
    std::optional<Tensor> asset = adopt_asset(hash, answer.tensors.at(place));
    if (!asset) throw ValueError("rank 0's asset {} does not have that hash", hash);
    shared.emplace(hash, *std::move(asset));
  }
  return shared;
}

}  // namespace hansa::internal
