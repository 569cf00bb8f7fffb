// Regular expressions, in RE2's syntax.
#include <re2/re2.h>

#include "hansa/ops/tf/strings.h"

namespace hansa::internal {
namespace {

std::shared_ptr<const RE2> compile(const std::string& pattern) {
  auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) throw ValueError("the pattern {:?} is not valid: {}", pattern, regex->error());
  return regex;
}

Kernel match_kernel(const std::string& pattern) {
  return for_each_string(
      [regex = compile(pattern)](const std::string& text) { return RE2::FullMatch(text, *regex); });
}

Kernel replace_kernel(const std::string& pattern, const std::string& rewrite, bool everywhere) {
  const std::shared_ptr<const RE2> regex = compile(pattern);
  if (std::string fault; !regex->CheckRewriteString(rewrite, &fault)) {
    throw ValueError("the rewrite {:?} is not valid: {}", rewrite, fault);
  }
  return for_each_string([=](std::string text) {
    if (everywhere) {
      RE2::GlobalReplace(&text, *regex, rewrite);
    } else {
      RE2::Replace(&text, *regex, rewrite);
    }
    return text;
  });
}

/// For the forms that take the pattern, and the rewrite, as inputs.
OpDef with_scalar_inputs(OpDef op, const std::vector<int>& inputs) {
  op.value_inputs = inputs;
  op.infer = [inputs](const OpCall& call) {
    for (const int input : inputs) call.shape_of_rank(input, 0);
    infer_like_input(call);
  };
  return op;
}

const std::string& text_of(const OpCall& call, size_t input) {
  return call.inputs[input].value.item<std::string>();
}

}  // namespace

void register_regex_ops(OpRegistry& ops) {
  const Attrs global = {{"replace_global", true}};
  ops.add("StaticRegexFullMatch(input: string) -> (output: bool)",
          string_op(
              [](const OpCall& call) { return match_kernel(call.attr<std::string>("pattern")); }));
  ops.add("RegexFullMatch(input: string, pattern: string) -> (output: bool)",
          with_scalar_inputs(
              string_op([](const OpCall& call) { return match_kernel(text_of(call, 1)); }), {1}));
  const auto replace_by_attrs = [](const OpCall& call) {
    return replace_kernel(call.attr<std::string>("pattern"), call.attr<std::string>("rewrite"),
                          call.attr<bool>("replace_global"));
  };
  const auto replace_by_inputs = [](const OpCall& call) {
    return replace_kernel(text_of(call, 1), text_of(call, 2), call.attr<bool>("replace_global"));
  };
  ops.add("StaticRegexReplace(input: string) -> (output: string)",
          string_op(replace_by_attrs, global));
  ops.add("RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string)",
          with_scalar_inputs(string_op(replace_by_inputs, global), {1, 2}));
}

}  // namespace hansa::internal
