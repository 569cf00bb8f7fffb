// Computations and types as TFF's protocol buffers. Every version is read, and 0.87's is written.
#pragma once

#include <string>
#include <string_view>

#include "hansa/formats/encoding.h"
#include "hansa/ir/expr.h"

namespace hansa {

/// A closed `Computation`, with each declared type checked against its body. Equal graphs share one
/// `GraphProgram`. An XLA computation prints as `comp#xla` and is written back as it was.
Expr deserialize_computation(std::string_view bytes, const ReadOptions& options = {});

/// Variables keep their names, unless a name is empty or another variable would capture it. Throws
/// a `ValueError` for a free variable or a graph-level random seed.
std::string serialize_computation(const Expr& computation, Encoding encoding = Encoding::kBinary);

/// The same two for a part of a computation, which may have free variables. On reading, those of
/// one name are one variable.
Expr deserialize_expression(std::string_view bytes, const ReadOptions& options = {});
std::string serialize_expression(const Expr& expr, Encoding encoding = Encoding::kBinary);

Type deserialize_type(std::string_view bytes, const ReadOptions& options = {});
std::string serialize_type(const Type& type, Encoding encoding = Encoding::kBinary);

}  // namespace hansa
