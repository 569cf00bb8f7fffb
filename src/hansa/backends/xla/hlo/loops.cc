// Loops that go on until the last client is done, and hold the others' state meanwhile.
#include "hansa/backends/xla/hlo/syntax.h"

namespace hansa::xla {
namespace {

Vals only_where(const Val& runs, Vals next, const Vals& state) {
  for (size_t index = 0; index < next.size(); ++index) {
    if (next[index].dims != state[index].dims || next[index].dtype != state[index].dtype)
      throw Unlowerable("the shape of a loop's state changes from step to step");
    if (runs.stacked && next[index].id != state[index].id)
      next[index] = select(runs, next[index], state[index]);
  }
  return next;
}

}  // namespace

Val over_clients(Reduction how, const Val& x) {
  return x.stacked ? reduce(how, unstacked(x), {0}) : x;
}

Vals Builder::loop(Vals state, const std::function<Val(const Vals&)>& goes_on,
                   const std::function<Vals(const Vals&)>& step) {
  // Which values differ between clients shows only once the step is written, so it may be again.
  for (const Mark start = mark();; client_bytes_ = start.bytes) {
    std::vector<size_t> spread;
    std::vector<size_t> unchanged;
    const std::string body = region(state, [&](const Vals& now) {
      Vals next = only_where(goes_on(now), step(now), now);
      for (size_t index = 0; index < next.size(); ++index) {
        if (next[index].id == now[index].id) unchanged.push_back(index);
        if (next[index].stacked && !now[index].stacked) spread.push_back(index);
        if (now[index].stacked) next[index] = stacked(next[index]);
      }
      return next;
    });
    for (const size_t index : spread) state[index] = stacked(state[index]);
    if (!spread.empty()) continue;
    const std::string test = region(
        state, [&](const Vals& now) { return Vals{over_clients(Reduction::kAny, goes_on(now))}; });
    Vals last = emit("while", state, state, {}, test + ", " + body);
    for (const size_t index : unchanged) last[index] = state[index];
    for (const Val& value : last) count_memory(value);
    return last;
  }
}

Vals Builder::repeat(const Val& count, Vals state,
                     const std::function<Vals(const Val&, const Vals&)>& step) {
  const Val own = convert(count, DType::kInt32);
  const Val most = over_clients(Reduction::kMax, own);
  // All clients share the counter, so a step reads its slice of an array without a gather.
  state.push_back(scalar(DType::kInt32, 0));
  state = loop(
      std::move(state), [&](const Vals& now) { return now.back() < most; },
      [&](const Vals& now) {
        const Vals before(now.begin(), now.end() - 1);
        Vals next = only_where(now.back() < own, step(now.back(), before), before);
        next.push_back(now.back() + 1);
        return next;
      });
  state.pop_back();
  return state;
}

}  // namespace hansa::xla
