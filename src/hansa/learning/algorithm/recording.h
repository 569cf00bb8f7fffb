// Internal. A round as one graph, in which each node belongs to a piece: a stretch of work at the
// server, at a client, or in a step of a fold. `Cutter` makes a local computation of each.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "hansa/local/symbols.h"

namespace hansa::algorithm::internal {

/// One tensor of the graph.
struct Key {
  Key(size_t node_id, int output) : node(node_id), index(output) {}
  Key(const Symbol& symbol) : Key(symbol.node().id, symbol.index()) {}
  auto operator<=>(const Key&) const = default;

  size_t node;
  int index;
};

/// Each fold's step is a further region.
inline constexpr size_t kAtServer = 0;
inline constexpr size_t kAtClients = 1;

struct Fold {
  size_t region;
  Symbols batches;
  Symbols batch;
  /// One entry for each tensor of the state: before the fold, before and after a step, and after
  /// the fold.
  std::vector<Symbol> first, now, next, last;
  /// The step's first node.
  size_t first_node;
};

struct Piece {
  size_t region;
  std::vector<std::string> initializers;
  /// The fold that comes after it, whose step's pieces are the next ones.
  std::optional<size_t> fold;
};

class Recording {
 public:
  Recording();
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  const GraphBuilder& graph() const { return graph_; }

  /// New nodes go to a new piece.
  void open(size_t region);
  size_t piece() const { return current_; }
  size_t region() const { return pieces_[current_].region; }
  /// The nodes that `body` adds go to an earlier piece.
  void within(size_t piece, const std::function<void()>& body);

  /// Placeholders, in the present piece. Whatever needs one of them also needs `needs`.
  Symbols input(const Type& type, const Symbols& needs = {});

  using Step = std::function<std::vector<Symbol>(const std::vector<Symbol>&, const Symbols& batch)>;
  /// `step` must give tensors of the dtypes and shapes of `first`.
  std::vector<Symbol> fold(const Symbols& batches, const std::vector<Symbol>& first,
                           const Step& step);

  /// Throws a `ValueError` with the remedy if the present piece cannot read the tensor.
  void check_visible(const Symbol& symbol) const;
  /// For each node, whether it is computed from one of these inputs, with no reduction between.
  std::vector<bool> readers_of(const Symbols& inputs) const;
  /// Whether it depends on no input.
  bool is_free(const Symbols& value) const;

  // What `Cutter` reads.

  size_t piece_of(size_t node) const { return node < owners_.size() ? owners_[node] : current_; }
  size_t region_of(size_t node) const { return pieces_[piece_of(node)].region; }
  /// They are whole once another piece has been opened.
  const std::vector<Piece>& pieces() const { return pieces_; }
  const std::vector<Fold>& folds() const { return folds_; }
  /// Whether its value comes from outside its piece.
  bool is_input(size_t node) const { return inputs_.contains(node); }
  struct Input {
    Symbols needs;
    /// If it is a fold's state or its result: that fold, and the place of the node's first tensor.
    std::optional<size_t> fold;
    size_t place = 0;
  };
  const Input& input_at(size_t node) const { return inputs_.at(node); }
  /// A tensor, or a sequence with its element's type.
  Symbols value_of(const Key& key) const;

 private:
  static const OpRegistry& ops();
  static std::vector<Symbol> differentiate(const GradientContext& context);
  void enter(size_t piece);

  GraphBuilder graph_;
  std::vector<Piece> pieces_;
  std::vector<Fold> folds_;
  /// The region around each.
  std::vector<size_t> parents_ = {kAtServer, kAtServer};
  size_t current_ = 0;
  std::vector<size_t> owners_;
  size_t initializers_ = 0;
  std::map<size_t, Input> inputs_;
  std::map<Key, Symbols> sequences_;
  Recording* outer_;
};

}  // namespace hansa::algorithm::internal
