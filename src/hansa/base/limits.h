// Limits on input, far above real use. Input past one is refused with a `LimitError` before any
// work is spent on it. docs/limits.md lists them for users.
#pragma once

#include <cstdint>

namespace hansa::limits {

/// Bytes in one tensor.
inline constexpr int64_t kTensorBytes = int64_t{16} << 30;
/// Dimensions of one tensor.
inline constexpr int kRank = 254;
/// Levels of nesting in a type, an expression, a value or a graph's chain of calls.
inline constexpr int kNesting = 500;
/// Levels of nesting in a computation once the functions that it calls are counted in.
inline constexpr int kEvaluationDepth = 1000;
/// Nodes in a type, counting a shared part once per use.
inline constexpr int64_t kTypeNodes = 1'000'000;
/// Operations in a graph or a program once its calls are inlined.
inline constexpr int64_t kOperations = 5'000'000;
/// Tensors in one list argument of an op.
inline constexpr int64_t kListLength = 1'000'000;
/// Clients in one call.
inline constexpr int64_t kClients = 100'000'000;
/// Bytes in one override of an experiment file.
inline constexpr int64_t kSettingsBytes = int64_t{32} << 10;
/// Bytes in a serialized computation, value or graph. It is the most that Protocol Buffers allows.
inline constexpr int64_t kMessageBytes = (int64_t{2} << 30) - 1;
/// Bytes that one file's tensors may gain, together, when their short value lists are filled out.
inline constexpr int64_t kPaddingBytes = int64_t{4} << 30;
/// Elements in a sequence that is written out. An endless sequence meets this limit.
inline constexpr int64_t kWrittenElements = 10'000'000;
/// Worker threads.
inline constexpr int kThreads = 1024;

}  // namespace hansa::limits
