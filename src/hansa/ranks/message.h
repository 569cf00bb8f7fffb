// Internal. What ranks send to each other. All ranks run one build, so the layout is no promise.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::internal {

struct Message {
  enum class Kind : uint8_t {
    // Within a meeting, to rank 0.
    kOpening,
    kReport,
    kClient,
    kFailure,
    // Within a meeting, from rank 0.
    kOrder,
    kFolded,
    kVerdict,
    // Within a meeting, between any two.
    kSubtree,
    kAssets,
    // At any time.
    kQuestion,
    kAnswer,
    kLeft,
    kClosed,
  };

  Kind kind = Kind::kOpening;
  /// Zero for the kinds that come at any time.
  uint64_t meeting = 0;
  /// Tells messages of one kind and sender apart, where their order does not.
  uint64_t key = 0;
  /// Whether each rank passes it on to those below it in the tree of broadcasts.
  bool is_for_all = false;

  std::string text;
  std::vector<int64_t> numbers;
  /// Of numbers, booleans, strings or datasets. A dataset travels as its elements.
  std::vector<Tensor> tensors;
  /// An `Error` keeps its class and its message. What is no `std::exception`, or is `Interrupted`,
  /// arrives as `RankStopped`.
  std::exception_ptr failure;
};

/// A message as bytes. Large tensors are not copied.
struct Packet {
  /// Its first eight bytes are its size.
  std::string head;
  std::vector<Tensor> bodies;
};

/// Throws a `TypeError` for a tensor that cannot travel.
Packet pack(const Message& message);

/// Reads `packet.head`, and adds the bodies to `packet`, having `fill` write each in turn.
Message unpack(Packet& packet, const std::function<void(std::span<char>)>& fill);

}  // namespace hansa::internal
