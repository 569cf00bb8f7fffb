// Internal. Tensors of any size, as pieces that each fit a message.
#pragma once

#include <functional>

#include "hansa/sites/protocol.pb.h"
#include "hansa/tensor/tensor.h"

namespace hansa::sites {

using PieceSink = std::function<void(wire::Piece piece)>;
using PieceSource = std::function<wire::Piece()>;

/// The tensor holds numbers or booleans.
void send_tensor(const Tensor& tensor, const PieceSink& send);

/// The functions that receive throw a `ValueError` for pieces that are not those of a tensor that
/// `expected` covers. This one throws a `LimitError`, before it allocates, if the shape is not
/// static and the tensor has more than `spare_bytes`, from which it otherwise takes them.
Tensor receive_tensor(const TensorSpec& expected, const PieceSource& next, int64_t& spare_bytes);
/// Gives `take` each piece as a vector, with the position of its first element. The shape is
/// static.
void receive_pieces(const TensorSpec& expected, const PieceSource& next,
                    const std::function<void(size_t first, const Tensor& elements)>& take);

/// One piece's elements, as a vector.
Tensor elements_of(const wire::Piece& piece);
void set_elements(wire::Piece& piece, const Tensor& elements);

}  // namespace hansa::sites
