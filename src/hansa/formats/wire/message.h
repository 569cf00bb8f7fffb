// Internal. Between bytes and messages, with errors that say what is wrong and where.
#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <string_view>

#include "hansa/base/error.h"
#include "hansa/formats/encoding.h"

namespace hansa::wire {

using google::protobuf::Message;

inline constexpr std::string_view kGraphUrl = "type.googleapis.com/tensorflow.GraphDef";
inline constexpr std::string_view kFunctionUrl = "type.googleapis.com/tensorflow.FunctionDef";
inline constexpr std::string_view kTensorUrl = "type.googleapis.com/tensorflow.TensorProto";

void parse_into(Message& message, std::string_view bytes, Encoding encoding);
/// Whether the bytes parse. It suits a part of a message, which may look like one of another kind.
bool parse_binary(Message& message, std::string_view bytes);

template <typename M>
M parse(std::string_view bytes, Encoding encoding = Encoding::kBinary) {
  M message;
  parse_into(message, bytes, encoding);
  return message;
}

/// Throws a `ValueError` if the bytes, which parsed as `message`, fit another kind better.
void check_kind(const Message& message, std::string_view bytes, Encoding encoding);

/// Gives `read` of the parsed message. One kind of message may parse as another by chance, and
/// then that is a better explanation than the error of `read`.
template <typename M, typename Read>
auto parse_and_read(std::string_view bytes, Encoding encoding, const Read& read) {
  M message = parse<M>(bytes, encoding);
  try {
    return read(message);
  } catch (const Error&) {
    check_kind(message, bytes, encoding);
    throw;
  }
}

/// Throws a `ValueError` unless `url`, that of an `Any`, is `expected`.
void check_url(std::string_view url, std::string_view expected);

/// Throws a `LimitError` if a message of that size is too large.
void check_message_size(size_t bytes);

/// Text cannot hold fields that the schema lacks, so they are a `ValueError`.
std::string serialize(const Message& message, Encoding encoding = Encoding::kBinary);

}  // namespace hansa::wire
