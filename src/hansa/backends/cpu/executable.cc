#include "hansa/backends/cpu/executable.h"

#include <oneapi/tbb/enumerable_thread_specific.h>

#include <list>
#include <mutex>

#include "hansa/backends/cpu/frame.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/base/system.h"
#include "hansa/base/threads.h"
#include "hansa/ops/container.h"
#include "hansa/ops/variable.h"

namespace hansa::engine {
namespace {

// A plan that was dropped is made again just as it was, so these bounds never change a result.
constexpr size_t kMostPlans = 128;
constexpr size_t kMostFramesPerThread = 32;

/// A plan is made for the shapes in its variables, lists and optionals too, so that what it reads
/// from them is static.
std::optional<Shape> shape_within(const Tensor& handle) {
  if (const internal::Variable* variable = internal::find_variable(handle))
    return variable->spec().shape;
  const auto* container = internal::find_handle<internal::Container>(handle);
  return container == nullptr ? std::nullopt : container->spelled();
}

bool are_distinct_variables(std::span<const Tensor> arguments) {
  thread_local std::vector<const Opaque*> handles;
  handles.clear();
  for (const Tensor& argument : arguments) {
    if (argument.dtype() != DType::kResource) continue;
    for (const Handle& handle : argument.values<Handle>()) handles.push_back(handle.get());
  }
  std::ranges::sort(handles);
  return std::ranges::adjacent_find(handles) == handles.end();
}

bool serves(const Plan& plan, std::span<const Tensor> arguments) {
  bool has_handles = false;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const TensorInfo& info = plan.program.values[plan.program.parameters[index]];
    // A loop over so few sizes takes less than the call that compares whole shapes.
    if (info.dtype != arguments[index].dtype() ||
        !std::ranges::equal(info.shape.dims(), arguments[index].shape().dims(),
                            std::equal_to<int64_t>()))
      return false;
    if (info.dtype != DType::kResource && info.dtype != DType::kVariant) continue;
    if (info.spelled != shape_within(arguments[index])) return false;
    has_handles = true;
  }
  return !has_handles || plan.program.distinct_variables == are_distinct_variables(arguments);
}

/// The first item that matches, moved to the front, or else a new one there.
template <typename T, typename Matches, typename Make>
T& most_recent(std::list<T>& items, const Matches& matches, const Make& make) {
  const auto found = std::ranges::find_if(items, matches);
  if (found == items.end()) return items.emplace_front(make());
  items.splice(items.begin(), items, found);
  return *found;
}

/// Of half the memory that the program's constants leave, for each thread that has a client.
int64_t share_of_memory(const Program& program) {
  static const int64_t usable = usable_memory();
  std::map<const void*, int64_t> constants;
  for (const TensorInfo& info : program.values) {
    if (info.value.owner() != nullptr)
      constants[info.value.owner()] = static_cast<int64_t>(info.value.bytes());
  }
  int64_t left = usable;
  for (const auto& [owner, bytes] : constants) left -= bytes;
  return std::max(left, usable / 8) / 2 / static_cast<int64_t>(internal::busy_workers());
}

class Executable : public Callable {
 public:
  Executable(Program program, bool optimized, int64_t activation_bytes)
      : program_(std::move(program)), optimized_(optimized), activation_bytes_(activation_bytes) {}

  void call(std::span<Tensor> arguments, std::vector<Tensor>& results,
            Invocation& invocation) const override {
    // The graph was sound when it was loaded, so whatever goes wrong now is down to the data.
    try {
      frame_for(arguments).run(arguments, results, invocation);
    } catch (const LimitError&) {
      throw;
    } catch (const ValueError& error) {
      throw ExecutionError("{}", error.what());
    } catch (const TypeError& error) {
      throw ExecutionError("{}", error.what());
    }
  }

 private:
  Frame& frame_for(std::span<const Tensor> arguments) const {
    if (arguments.size() != program_.parameters.size()) {
      throw TypeError("expected {} tensors as arguments, got {}", program_.parameters.size(),
                      arguments.size());
    }
    std::list<Frame>& frames = frames_.local();
    if (frames.size() > kMostFramesPerThread && !frames.back().is_busy()) frames.pop_back();
    return most_recent(
        frames,
        [&](const Frame& frame) { return !frame.is_busy() && serves(frame.plan(), arguments); },
        [&] { return plan_for(arguments); });
  }

  std::shared_ptr<const Plan> plan_for(std::span<const Tensor> arguments) const {
    const std::lock_guard lock(mutex_);
    if (plans_.size() > kMostPlans) plans_.pop_back();
    return most_recent(
        plans_, [&](const auto& plan) { return serves(*plan, arguments); },
        [&] { return specialize(arguments); });
  }

  std::shared_ptr<const Plan> specialize(std::span<const Tensor> arguments) const {
    Program program = program_;
    for (size_t index = 0; index < arguments.size(); ++index) {
      TensorInfo& info = program.values[program.parameters[index]];
      if (info.dtype != arguments[index].dtype() || !info.shape.covers(arguments[index].shape())) {
        throw TypeError("argument {} must be {}, got {}", index, info.spec(),
                        arguments[index].spec());
      }
      info.shape = arguments[index].shape();
      info.spelled = shape_within(arguments[index]);
    }
    program.distinct_variables = are_distinct_variables(arguments);
    if (optimized_)
      optimize(program, {}, activation_bytes_ > 0 ? activation_bytes_ : share_of_memory(program));
    return make_plan(std::move(program), optimized_);
  }

  Program program_;
  bool optimized_;
  int64_t activation_bytes_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Plan>> plans_;
  mutable tbb::enumerable_thread_specific<std::list<Frame>, std::allocator<std::list<Frame>>>
      frames_;
};

}  // namespace

CallablePtr make_executable(Program program, bool optimized, int64_t activation_bytes) {
  return std::make_shared<Executable>(std::move(program), optimized, activation_bytes);
}

}  // namespace hansa::engine
