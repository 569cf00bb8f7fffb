// Internal. The numbers, texts and lists that a model file is made of. Each `take_` removes what it
// reads from `left`, and throws a `ValueError` if that is too short.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/base/error.h"

namespace hansa::program::model_bytes {

template <typename T>
void add_number(std::string& bytes, T number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

inline void add_text(std::string& bytes, std::string_view text) {
  add_number<uint64_t>(bytes, text.size());
  bytes += text;
}

inline std::string_view take_bytes(std::string_view& left, uint64_t count) {
  if (count > left.size()) throw ValueError("a part runs past its end");
  const std::string_view taken = left.substr(0, count);
  left.remove_prefix(count);
  return taken;
}

template <typename T>
T take_number(std::string_view& left) {
  T number{};
  std::memcpy(&number, take_bytes(left, sizeof number).data(), sizeof number);
  return number;
}

inline std::string_view take_text(std::string_view& left) {
  return take_bytes(left, take_number<uint64_t>(left));
}

template <typename T>
void add_list(std::string& bytes, const std::vector<T>& numbers) {
  add_number<uint64_t>(bytes, numbers.size());
  for (const T number : numbers) add_number<int64_t>(bytes, number);
}

inline std::vector<int64_t> take_list(std::string_view& left) {
  std::vector<int64_t> numbers;
  for (auto count = take_number<uint64_t>(left); count > 0; --count)
    numbers.push_back(take_number<int64_t>(left));
  return numbers;
}

}  // namespace hansa::program::model_bytes
