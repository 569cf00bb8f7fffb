#include "hansa/ranks/message.h"

#include <cstring>

#include "hansa/base/interrupt.h"
#include "hansa/runtime/ranks.h"
#include "hansa/tensor/dataset.h"

namespace hansa::internal {
namespace {

constexpr size_t kLargestInHead = 16 << 10;

enum class Fault : uint8_t { kNone, kStopped, kType, kLimit, kValue, kFile, kInternal, kExecution };

std::pair<Fault, std::string> classify(const std::exception_ptr& failure) {
  if (!failure) return {Fault::kNone, ""};
  try {
    std::rethrow_exception(failure);
  } catch (const RankStopped&) {
    return {Fault::kStopped, ""};
  } catch (const Interrupted&) {
    return {Fault::kStopped, ""};
  } catch (const TypeError& error) {
    return {Fault::kType, error.what()};
  } catch (const LimitError& error) {
    return {Fault::kLimit, error.what()};
  } catch (const ValueError& error) {
    return {Fault::kValue, error.what()};
  } catch (const FileError& error) {
    return {Fault::kFile, error.what()};
  } catch (const InternalError& error) {
    return {Fault::kInternal, error.what()};
  } catch (const std::bad_alloc&) {
    return {Fault::kExecution, "out of memory"};
  } catch (const std::exception& error) {
    return {Fault::kExecution, error.what()};
  } catch (...) {
    return {Fault::kStopped, ""};
  }
}

std::exception_ptr make_failure(Fault fault, const std::string& text) {
  switch (fault) {
    case Fault::kNone:
      return nullptr;
    case Fault::kStopped:
      return std::make_exception_ptr(RankStopped());
    case Fault::kType:
      return std::make_exception_ptr(TypeError("{}", text));
    case Fault::kLimit:
      return std::make_exception_ptr(LimitError("{}", text));
    case Fault::kValue:
      return std::make_exception_ptr(ValueError("{}", text));
    case Fault::kFile:
      return std::make_exception_ptr(FileError("{}", text));
    case Fault::kInternal:
      return std::make_exception_ptr(InternalError("{}", text));
    case Fault::kExecution:
      break;
  }
  return std::make_exception_ptr(ExecutionError("{}", text));
}

class Writer {
 public:
  explicit Writer(Packet& packet) : packet_(packet) {}

  template <typename T>
  void number(T item) {
    bytes(&item, sizeof item);
  }
  template <typename Items>
  void list(const Items& items) {
    number<uint64_t>(items.size());
    bytes(items.data(), items.size() * sizeof(*items.data()));
  }
  void tensors(const std::vector<Tensor>& items) {
    number<uint64_t>(items.size());
    for (const Tensor& item : items) tensor(item);
  }

 private:
  void bytes(const void* start, size_t count) {
    if (count > 0) packet_.head.append(static_cast<const char*>(start), count);
  }

  void tensor(const Tensor& item) {
    number(item.dtype());
    list(item.shape().dims());
    if (item.dtype() == DType::kString) {
      for (const std::string& element : item.values<std::string>()) list(element);
    } else if (!is_plain(item.dtype())) {
      const auto elements = read_all(dataset_in(item));
      number<uint64_t>(elements.size());
      for (const std::vector<Tensor>& element : elements) tensors(element);
    } else if (item.bytes() > kLargestInHead) {
      packet_.bodies.push_back(item);
    } else {
      bytes(item.raw(), item.bytes());
    }
  }

  static const Dataset& dataset_in(const Tensor& item) {
    return with_context([] { return "only numbers, strings and sequences can go to another rank"; },
                        [&]() -> const Dataset& { return *to_dataset(item); });
  }

  Packet& packet_;
};

class Reader {
 public:
  Reader(Packet& packet, const std::function<void(std::span<char>)>& fill)
      : packet_(packet), fill_(fill), left_(packet.head) {}

  template <typename T>
  T number() {
    T item{};
    bytes(&item, sizeof item);
    return item;
  }
  template <typename Items>
  Items list() {
    Items items(number<uint64_t>(), 0);
    bytes(items.data(), items.size() * sizeof(*items.data()));
    return items;
  }
  std::vector<Tensor> tensors() {
    std::vector<Tensor> items(number<uint64_t>());
    for (Tensor& item : items) item = tensor();
    return items;
  }

 private:
  void bytes(void* start, size_t count) {
    HANSA_CHECK(count <= left_.size());
    left_.remove_prefix(left_.copy(static_cast<char*>(start), count));
  }

  Tensor tensor() {
    const auto dtype = number<DType>();
    const Shape shape(list<std::vector<int64_t>>());
    if (dtype != DType::kString && !is_plain(dtype)) {
      std::vector<std::vector<Tensor>> elements(number<uint64_t>());
      for (std::vector<Tensor>& element : elements) element = tensors();
      return to_tensor(make_dataset(std::move(elements)));
    }
    Tensor item(dtype, shape);
    if (dtype == DType::kString) {
      for (std::string& element : item.mutable_values<std::string>()) element = list<std::string>();
    } else if (item.bytes() > kLargestInHead) {
      fill_({static_cast<char*>(item.mutable_raw()), item.bytes()});
      packet_.bodies.push_back(item);
    } else {
      bytes(item.mutable_raw(), item.bytes());
    }
    return item;
  }

  Packet& packet_;
  const std::function<void(std::span<char>)>& fill_;
  std::string_view left_;
};

}  // namespace

Packet pack(const Message& message) {
  Packet packet;
  Writer writer(packet);
  writer.number<uint64_t>(0);
  writer.number(message.kind);
  writer.number(message.meeting);
  writer.number(message.key);
  writer.number(message.is_for_all);
  writer.list(message.text);
  writer.list(message.numbers);
  writer.tensors(message.tensors);
  const auto [fault, text] = classify(message.failure);
  writer.number(fault);
  writer.list(text);
  const uint64_t size = packet.head.size();
  std::memcpy(packet.head.data(), &size, sizeof size);
  return packet;
}

Message unpack(Packet& packet, const std::function<void(std::span<char>)>& fill) {
  Reader reader(packet, fill);
  reader.number<uint64_t>();
  Message message{.kind = reader.number<Message::Kind>(),
                  .meeting = reader.number<uint64_t>(),
                  .key = reader.number<uint64_t>(),
                  .is_for_all = reader.number<bool>(),
                  .text = reader.list<std::string>(),
                  .numbers = reader.list<std::vector<int64_t>>(),
                  .tensors = reader.tensors()};
  const auto fault = reader.number<Fault>();
  message.failure = make_failure(fault, reader.list<std::string>());
  return message;
}

}  // namespace hansa::internal
