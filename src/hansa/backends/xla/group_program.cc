#include "hansa/backends/xla/group_program.h"

namespace hansa::xla {
namespace {

/// The part of `padded` that counts.
Tensor cropped(const Tensor& padded, const Shape& shape) {
  Tensor result(padded.dtype(), shape);
  if (result.size() == 0) return result;
  const int64_t width = shape[-1];
  for (int64_t line = 0; line < shape.elements() / width; ++line) {
    int64_t offset = 0;
    int64_t stride = padded.shape()[-1];
    int64_t rest = line;
    for (int axis = shape.rank() - 2; axis >= 0; stride *= padded.shape()[axis--]) {
      offset += rest % shape[axis] * stride;
      rest /= shape[axis];
    }
    copy_elements(padded, offset, result, line * width, width);
  }
  return result;
}

/// Joins what the clients in the places that are `taken` have.
Val over_group(Reduction how, const Val& value, const Val& taken) {
  if (!taken.stacked) return value;
  return over_clients(how, select(taken, value, neutral(*value.builder, how, value.dtype)));
}

}  // namespace

GroupProgram::GroupProgram(const Function& function, const Feeds& feeds, const Packing& packing,
                           int64_t size)
    : total_count_(function.totals.size()) {
  Tracer tracer(size);
  Builder& builder = tracer.builder();
  std::vector<Vals> parameters;
  for (const std::vector<Packed>& part : packing) {
    Vals& vals = parameters.emplace_back();
    for (const auto& [tensor, per_client] : part) {
      const bool stacked = per_client && size > 1;
      const Dims dims = dims_of(tensor.shape().slice(stacked ? 1 : 0));
      builder.count_memory(vals.emplace_back(builder.parameter(tensor.dtype(), dims, stacked)));
    }
  }
  Traceds arguments;
  std::map<size_t, Dim> axes;
  for (const auto& feed : feeds)
    arguments.push_back(feed->declare(parameters[1 + arguments.size()], axes));
  const Val& taken = parameters[0][1];
  const Traceds results = function.trace(tracer, arguments, [&] { return parameters[0][0]; });

  Vals outputs;
  Vals sums;
  for (size_t index = 0; index < results.size(); ++index) {
    if (index < total_count_) sums.push_back(tracer.val(results[index]));
    sources_.push_back(
        index < total_count_ ? Source() : source_of(tracer, results[index], arguments, outputs));
  }
  if (!tracer.sound()->is_constant())
    sound_ = add_output(over_group(Reduction::kAll, tracer.val(tracer.sound()), taken), outputs);
  constants_ = tracer.constants();
  for (size_t index = 0; index < total_count_; ++index) {
    const Reduction how = function.totals[index];
    const Val& own = sums[index];
    for (const Dim& dim : own.dims) dim.fixed();
    builder.count_memory(own);
    const Val before = builder.parameter(own.dtype, own.dims, false);
    sources_[index].output = add_output(combine(how, before, over_group(how, own, taken)), outputs);
    starts_.push_back(neutral_tensor(how, own.dtype, bounds_of(own.dims)));
  }
  client_bytes_ = builder.client_bytes();
  if (!outputs.empty()) text_ = builder.finish(outputs);
}

size_t GroupProgram::add_output(const Val& value, Vals& outputs) {
  value.builder->count_memory(value);
  outputs.push_back(value);
  stacked_.push_back(value.stacked);
  specs_.push_back({value.dtype, bounds_of(value.stacked ? unstacked(value).dims : value.dims)});
  return outputs.size() - 1;
}

GroupProgram::Source GroupProgram::source_of(Tracer& tracer, const Traced& result,
                                             const Traceds& arguments, Vals& outputs) {
  if (const auto found = std::ranges::find(arguments, result); found != arguments.end())
    return {.argument = found - arguments.begin()};
  if (result->is_constant()) return {.constant = result->known[0]};
  const Val value = tracer.val(result);
  Source source{.output = add_output(value, outputs)};
  if (std::ranges::any_of(value.dims, &Dim::is_padded)) {
    Vals sizes;
    for (const Dim& dim : value.dims) sizes.push_back(reshape(tracer.builder().size(dim), {1}));
    source.sizes = add_output(concatenate(sizes, 0), outputs);
  }
  return source;
}

Tensor GroupProgram::member(const std::vector<Tensor>& outputs, size_t index, int64_t place) const {
  return stacked_[index] ? row_of(outputs[index], place) : outputs[index];
}

std::vector<Tensor> GroupProgram::send(Session& session, const Packing& packing,
                                       const std::vector<Tensor>& totals) {
  const Client& client = session.client();
  std::vector<Tensor> sent;
  for (const std::vector<Packed>& part : packing) {
    for (const Packed& packed : part) sent.push_back(client.upload(packed.tensor));
  }
  while (mirrors_.size() < constants_.size())
    mirrors_.push_back(session.mirror(constants_[mirrors_.size()], false));
  for (const auto& mirror : mirrors_) sent.push_back(mirror->device);
  for (Tensor& start : starts_) start = client.upload(start);
  for (const Tensor& total : totals.empty() ? starts_ : totals)
    sent.push_back(client.upload(total));
  return sent;
}

bool GroupProgram::run(Session& session, const Group& group, const Packing& packing,
                       std::span<const Column> arguments, std::vector<Column>& results,
                       std::vector<Tensor>& totals) {
  if (!executable_ && !specs_.empty()) {
    executable_ = session.client().compile(text_);
    text_ = {};
  }
  std::vector<Tensor> outputs;
  if (executable_) outputs = executable_->run(send(session, packing, totals), specs_);
  if (sound_ && !outputs[*sound_].item<bool>()) return false;
  totals.resize(total_count_);
  results.resize(sources_.size());
  for (size_t index = 0; index < sources_.size(); ++index) {
    const Source& source = sources_[index];
    if (index < total_count_) {
      totals[index] = outputs[*source.output];
    } else if (!source.output) {
      if (group.first == 0)
        results[index] = source.argument ? arguments[*source.argument] : Column{source.constant};
    } else {
      for (int64_t place = 0; group.has(place); ++place) {
        Tensor own = member(outputs, *source.output, place);
        if (source.sizes)
          own = cropped(own, Shape(member(outputs, *source.sizes, place).to_integers()));
        results[index].push_back(group.is_only ? std::move(own) : own.clone());
      }
    }
  }
  return true;
}

}  // namespace hansa::xla
