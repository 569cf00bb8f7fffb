#include "hansa/learning/algorithm/cutter.h"

#include <algorithm>

#include "hansa/language/federated.h"
#include "hansa/learning/algorithm/excerpt.h"

namespace hansa::algorithm::internal {
namespace {

Symbols all_of(const std::map<size_t, Symbols>& wanted) {
  std::vector<Symbols> values;
  values.reserve(wanted.size());
  for (const auto& entry : wanted) values.push_back(entry.second);
  return Symbols::tuple(values);
}

/// The places in what a piece gives.
constexpr int64_t kExports = 0;
constexpr int64_t kPassedIn = 1;
constexpr int64_t kWanted = 2;

Traced apply(const Computation& function, const Traced& argument) {
  return argument.type().is_federated() ? federated_map(function, argument) : function(argument);
}

/// Whether a fold takes a client's batches as they are bound. A piece that handed them on would run
/// on the host, and the fold's first state would have to be sent to a device.
bool takes_bound_batches(const Recording& recording, size_t piece) {
  const Piece& before = recording.pieces()[piece];
  return before.region == kAtClients &&
         recording.is_input(
             Key(recording.folds()[before.fold.value_or(0)].batches.leaves()[0]).node);
}

const Type& member_of(const Type& type) { return type.is_federated() ? type.member() : type; }

}  // namespace

Cutter::Cutter(const Recording& recording, std::map<size_t, Symbols> wanted)
    : recording_(recording),
      whole_(recording.graph().build()),
      wanted_(std::move(wanted)),
      live_(recording, all_of(wanted_)),
      nodes_(recording.pieces().size()),
      plans_(nodes_.size()) {
  for (size_t node = 0; node < whole_.nodes().size(); ++node) {
    if (live_.has(node) && !recording.is_input(node))
      nodes_[recording.piece_of(node)].push_back(node);
  }
  const std::vector<Piece>& pieces = recording.pieces();
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    const std::optional<size_t> fold = pieces[piece].fold;
    if (!fold || live_.places_in(*fold).empty()) continue;
    const Fold& steps = recording.folds()[*fold];
    wanted_[recording.piece_of(steps.next[0].node().id)] = live_part(*fold, steps.next);
  }
  // Going backwards, all that later pieces read of a piece is known when its turn comes.
  for (size_t piece = pieces.size(); piece-- > 0;) plan(piece, nodes_[piece]);
}

void Cutter::plan(size_t piece, const std::vector<size_t>& nodes) {
  const std::vector<Piece>& pieces = recording_.pieces();
  const size_t region = pieces[piece].region;
  const auto read = [&](const Key& key) {
    const bool is_own = recording_.piece_of(key.node) == piece && !recording_.is_input(key.node);
    if (!is_own && !is_known(recording_.value_of(key))) plans_[piece].reads.insert(key);
  };
  for (const size_t node : nodes) {
    for (const auto& [source, index] : recording_.graph().node(node).sources) read({source, index});
  }
  for (const Symbol& leaf : output_of(piece).leaves()) read(leaf);

  // The piece after which this region was entered.
  size_t door = piece;
  const auto is_door = [&](const Piece& other) {
    return region == kAtClients ? other.region == kAtServer
                                : other.fold && recording_.folds()[*other.fold].region == region;
  };
  while (door > 0 && !is_door(pieces[door])) --door;
  for (const Key& key : plans_[piece].reads) {
    if (recording_.region_of(key.node) == region) {
      if (!recording_.is_input(key.node)) plans_[recording_.piece_of(key.node)].exports.insert(key);
    } else if (region == kAtServer || (region == kAtClients && door == piece)) {
      throw ValueError("a client's value reaches the server unreduced");
    } else {
      plans_[door].passed_in.insert(key);
    }
  }
}

Symbols Cutter::values_of(const std::set<Key>& keys) const {
  std::vector<Symbols> values;
  values.reserve(keys.size());
  for (const Key& key : keys) values.push_back(recording_.value_of(key));
  return Symbols::tuple(values);
}

Symbols Cutter::live_part(size_t fold, const std::vector<Symbol>& state) const {
  std::vector<Symbols> values;
  for (const size_t place : live_.places_in(fold)) values.emplace_back(state[place]);
  return Symbols::tuple(values);
}

Symbols Cutter::output_of(size_t piece) const {
  Symbols passed_in = values_of(plans_[piece].passed_in);
  const std::optional<size_t> fold = recording_.pieces()[piece].fold;
  if (fold && !live_.places_in(*fold).empty()) {
    const Fold& steps = recording_.folds()[*fold];
    const Symbols batches =
        takes_bound_batches(recording_, piece) ? Symbols() : Symbols(steps.batches);
    passed_in = Symbols::tuple({batches, live_part(*fold, steps.first), passed_in});
  }
  const auto wanted = wanted_.find(piece);
  return Symbols::tuple({values_of(plans_[piece].exports), passed_in,
                         wanted == wanted_.end() ? Symbols() : wanted->second});
}

void Cutter::bind(size_t region, const Symbols& inputs, const Traced& value) {
  Source& source = sources_.emplace_back(Source{value});
  for (const Symbol& leaf : inputs.leaves()) {
    source.keys.emplace_back(leaf);
    bound_[region].insert_or_assign(leaf, sources_.size() - 1);
  }
}

void Cutter::bind(const Symbols& inputs, const Traced& value) {
  bind(value.type().is_at(kServer) ? kAtServer : kAtClients, inputs, value);
}

std::optional<Traced> Cutter::call(size_t piece) {
  const Symbols output = output_of(piece);
  if (output.leaves().empty() && !wanted_.contains(piece)) return std::nullopt;
  const size_t region = recording_.pieces()[piece].region;
  std::set<size_t> used;
  for (const Key& key : plans_[piece].reads) {
    const auto found = bound_[region].find(key);
    if (found == bound_[region].end())
      throw ValueError("the algorithm uses a value where it cannot be had, or before it is made");
    used.insert(found->second);
  }
  std::vector<Traced> arguments;
  std::vector<Type> types;
  std::vector<Key> keys;
  for (const size_t index : used) {
    arguments.push_back(sources_[index].value);
    types.push_back(member_of(arguments.back().type()));
    keys.insert(keys.end(), sources_[index].keys.begin(), sources_[index].keys.end());
  }
  const Computation function = excerpt(
      recording_, whole_,
      {nodes_[piece],
       nodes_[piece].empty() ? std::vector<std::string>() : recording_.pieces()[piece].initializers,
       used.empty() ? std::nullopt : std::optional(Type::tuple(types)), keys, output});
  const bool is_placed = region <= kAtClients;
  const Traced result =
      !used.empty() ? apply(function, is_placed ? federated_zip(Traced::tuple(arguments))
                                                : Traced::tuple(arguments))
      : is_placed ? federated_eval(function, region == kAtServer ? kServer : kClients)
                    : function();
  if (!plans_[piece].exports.empty()) bind(region, output[kExports], result[kExports]);
  if (output[kPassedIn].size() == 0) return result;
  if (region == kAtServer) {
    bind(kAtClients, output[kPassedIn], federated_broadcast(result[kPassedIn]));
  } else {
    run_fold(piece, result[kPassedIn]);
  }
  return result;
}

void Cutter::run_fold(size_t piece, const Traced& argument) {
  const std::vector<Piece>& pieces = recording_.pieces();
  const size_t number = *pieces[piece].fold;
  const Fold& fold = recording_.folds()[number];
  const Symbols now = live_part(number, fold.now);
  const auto loop = [&](const Traced& batches, const Traced& first, const Traced& passed_in) {
    const auto step = [&](const Traced& state, const Traced& batch) {
      bind(fold.region, values_of(plans_[piece].passed_in), passed_in);
      bind(fold.region, now, state);
      bind(fold.region, fold.batch, batch);
      std::optional<Traced> last;
      for (size_t inner = piece + 1; inner < pieces.size(); ++inner) {
        if (pieces[inner].region == fold.region) last = call(inner);
      }
      return (*last)[kWanted];
    };
    return sequence_reduce(
        batches, first,
        federated_computation(Type::tuple({now.type(), fold.batch.type()}), step, "step"));
  };
  const Traced all = takes_bound_batches(recording_, piece)
                         ? federated_zip(Traced::tuple(
                               {sources_[bound_[kAtClients].at(fold.batches.leaves()[0])].value,
                                argument[1], argument[2]}))
                         : argument;
  bind(pieces[piece].region, live_part(number, fold.last),
       apply(federated_computation(member_of(all.type()), loop, "fold"), all));
}

void Cutter::run(const std::function<void(size_t, const Traced&)>& take) {
  for (size_t piece = 0; piece < plans_.size(); ++piece) {
    if (recording_.pieces()[piece].region > kAtClients) continue;
    const std::optional<Traced> result = call(piece);
    if (wanted_.contains(piece)) take(piece, (*result)[kWanted]);
  }
}

Computation free_computation(const Recording& recording, const Symbols& value) {
  const Liveness live(recording, value);
  Excerpt part{.result = value};
  for (size_t node = 0; node < recording.graph().size(); ++node) {
    if (live.has(node)) part.nodes.push_back(node);
  }
  for (const std::string& name : recording.graph().initializers()) {
    if (live.has(recording.graph().node(name).id)) part.initializers.push_back(name);
  }
  return excerpt(recording, recording.graph().build(), part);
}

}  // namespace hansa::algorithm::internal
