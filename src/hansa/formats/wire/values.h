// Internal. Values inside other messages. value_format.h has the rules.
#pragma once

#include <functional>

#include "hansa/formats/encoding.h"
#include "hansa/formats/wire/federated.pb.h"
#include "hansa/graph/graph.h"
#include "hansa/types/value.h"

namespace hansa::wire {

/// Does the job of `internal::run_sequence_graph`.
using SequenceRunner = std::function<DatasetPtr(const Graph& graph, const hansa::Type& element)>;

hansa::Type read_value_type(Value& value, const ReadOptions& options);
hansa::Value read_value(Value& value, const hansa::Type& type, const ReadOptions& options,
                        const SequenceRunner& run_sequence);
void write_value(const hansa::Value& value, const hansa::Type& type, Value& out);

}  // namespace hansa::wire
