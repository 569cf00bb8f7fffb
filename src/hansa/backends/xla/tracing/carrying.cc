// Branches and loops over traced values. Only what a step changes becomes part of a loop's state,
// so what it passes on stays known, and stays shared among the clients.
#include "hansa/backends/xla/tracing/list.h"

namespace hansa::xla {
namespace {

/// The step turned out to change more than was thought.
struct Restart : std::exception {};

/// Narrows the clients that are active, for as long as it lives.
class Narrowed {
 public:
  Narrowed(Val& active, const Val& condition) : active_(active), before_(active) {
    active = active & condition;
  }
  Narrowed(const Narrowed&) = delete;
  ~Narrowed() { active_ = before_; }

 private:
  Val& active_;
  Val before_;
};

Traceds joined(Traceds first, const Traceds& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Traceds Tracer::slot_values() const {
  Traceds values;
  for (const Slot& each : slots_) values.push_back(each.value);
  return values;
}

void Tracer::restore(const Traceds& values) {
  for (size_t index = 0; index < slots_.size(); ++index)
    slots_[index].value = index < values.size() ? values[index] : slots_[index].first;
}

Traced Tracer::merged(const Val& condition, const Traced& a, const Traced& b) {
  if (a == b || !a || !b) return a == b ? a : nullptr;
  if (const auto* yes = std::any_cast<Maybe>(&a->object)) {
    const auto& no = object_of<Maybe>(b);
    Maybe either{merged(condition, yes->is_there, no.is_there),
                 yes->values.empty() ? no.values : yes->values};
    for (size_t index = 0; index < std::min(yes->values.size(), no.values.size()); ++index)
      either.values[index] = merged(condition, yes->values[index], no.values[index]);
    return traced_object(either);
  }
  if (a->is_constant() && b->is_constant() && identical(a->known[0], b->known[0])) return a;
  const Val yes = val(a);
  const Val no = val(b);
  if (yes.dims != no.dims || yes.dtype != no.dtype)
    throw Unlowerable("its branches give different shapes");
  return traced(select(condition, yes, no));
}

Traceds Tracer::choose(const Val& condition, const Branch& if_true, const Branch& if_false) {
  const Traceds before = slot_values();
  const auto run_branch = [&](const Val& taken, const Branch& branch) {
    const Narrowed narrowed(active_, taken);
    restore(before);
    return branch();
  };
  Traceds results = run_branch(condition, if_true);
  const Traceds after = slot_values();
  const Traceds others = run_branch(~condition, if_false);
  if (results.size() != others.size()) throw Unlowerable("its branches give different results");
  for (size_t index = 0; index < results.size(); ++index)
    results[index] = merged(condition, results[index], others[index]);
  for (size_t index = 0; index < slots_.size(); ++index) {
    slot(index) =
        merged(condition, index < after.size() ? after[index] : slots_[index].first, slot(index));
  }
  return results;
}

Traceds Tracer::attempt(const Branch& first, const Branch& second) {
  const Traceds before = slot_values();
  const Builder::Mark mark = builder_.mark();
  try {
    return first();
  } catch (const Unlowerable&) {
    builder_.rewind(mark);
    restore(before);
  }
  return second();
}

/// What `varies` marks from the start comes last in the loop's state.
Traceds Tracer::carry(const Traceds& state, std::vector<bool> varies, const Loop& loop,
                      const Step& step) {
  const Builder::Mark mark = builder_.mark();
  const Traceds before = slot_values();
  for (;; builder_.rewind(mark)) {
    restore(before);
    const Traceds entering = joined(state, slot_values());
    varies.resize(entering.size());
    std::vector<size_t> carried;
    for (size_t turn = 0; turn < entering.size(); ++turn) {
      const size_t index = (turn + state.size()) % entering.size();
      if (varies[index]) carried.push_back(index);
    }
    const auto pack = [&](const Traceds& all) {
      Vals vals;
      for (const size_t index : carried) {
        if (!all[index]) throw Unlowerable("a variable may lose its value in a loop");
        const auto* list = std::any_cast<List>(&all[index]->object);
        vals.push_back(list != nullptr ? list->rows() : val(all[index]));
      }
      return vals;
    };
    const auto unpack = [&](const Vals& vals) {
      Traceds all = entering;
      for (size_t place = 0; place < carried.size(); ++place) {
        Traced& value = all[carried[place]];
        const auto* list = std::any_cast<List>(&value->object);
        value = list != nullptr ? traced_object(list->with_rows(vals[place])) : traced(vals[place]);
      }
      restore({all.begin() + std::ssize(state), all.end()});
      return all;
    };
    const auto body = [&](const Val& index, const Vals& vals) {
      const Traceds now = unpack(vals);
      Traceds next = step(index, {now.begin(), now.begin() + std::ssize(state)});
      if (next.size() != state.size()) throw Unlowerable("its step gives another state");
      next = joined(std::move(next), slot_values());
      bool is_settled = true;
      for (size_t place = 0; place < next.size(); ++place) {
        if (place >= now.size()) {
          is_settled = is_settled && !slots_[place - state.size()].first;
        } else if (now[place] && next[place] != now[place] && !varies[place]) {
          varies[place] = true;
          is_settled = false;
        }
      }
      if (!is_settled) throw Restart();
      return pack(next);
    };
    try {
      Traceds last = unpack(loop(pack(entering), body));
      last.resize(state.size());
      return last;
    } catch (const Restart&) {
      continue;
    }
  }
}

Traceds Tracer::repeat(const Val& count, const Traceds& state, const Step& step) {
  return carry(
      state, {},
      [&](const Vals& vals, const auto& body) { return builder_.repeat(count, vals, body); },
      [&](const Val& index, const Traceds& now) {
        const Narrowed narrowed(active_, index < count);
        return step(index, now);
      });
}

Traceds Tracer::repeat_while(const Traceds& state, const Step& step) {
  std::vector<bool> varies(state.size());
  varies.back() = true;
  // The host would have stopped at a failed check, and what follows one might never end.
  const auto goes_on = [&](Traceds next) {
    const Val own = val(next.back());
    const Val may = val(sound()) & active_;
    // A condition that the clients share must stay so, or each would have its own counter.
    next.back() = traced(own & (own.stacked ? may : over_clients(Reduction::kAny, may)));
    return next;
  };
  const auto loop = [&](Vals vals, const auto& body) {
    vals.insert(vals.begin(), builder_.scalar(DType::kInt64, 0));
    vals = builder_.loop(
        vals, [](const Vals& now) { return now.back(); },
        [&](const Vals& now) {
          Vals next = body(now[0], Vals(now.begin() + 1, now.end()));
          next.insert(next.begin(), now[0] + 1);
          return next;
        });
    return Vals(vals.begin() + 1, vals.end());
  };
  return carry(goes_on(state), varies, loop, [&](const Val& index, const Traceds& now) {
    const Narrowed narrowed(active_, val(now.back()));
    return goes_on(step(index, now));
  });
}

}  // namespace hansa::xla
