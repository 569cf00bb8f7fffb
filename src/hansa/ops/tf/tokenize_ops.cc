// Splitting strings into words or code points, and putting code points together again.
#include "hansa/ops/rules.h"
#include "hansa/ops/tf/strings.h"

namespace hansa::internal {
namespace {

using Tokens = std::vector<std::string>;
constexpr size_t kNone = std::string_view::npos;

/// As Python's `str.split`, where no separator means runs of white space, except that what is left
/// after the last split allowed is a token even if it is empty.
Tokens split_at_text(std::string_view text, std::string_view separator, int64_t most_splits) {
  if (most_splits == 0) return {std::string(text)};
  Tokens tokens;
  while (true) {
    const bool is_rest = std::ssize(tokens) == most_splits;
    if (separator.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(kAsciiSpaces), text.size()));
      if (text.empty() && !is_rest) return tokens;
    }
    const size_t end = is_rest             ? kNone
                       : separator.empty() ? text.find_first_of(kAsciiSpaces)
                                           : text.find(separator);
    tokens.emplace_back(text.substr(0, end));
    if (end == kNone && (is_rest || !separator.empty())) return tokens;
    text.remove_prefix(std::min(end, text.size()) + separator.size());
  }
}

/// Any one of the delimiters ends a token. With none, each byte is a token.
Tokens split_at_bytes(std::string_view text, std::string_view delimiters, bool skip_empty) {
  Tokens tokens;
  if (delimiters.empty()) {
    for (const char byte : text) tokens.emplace_back(1, byte);
    return tokens;
  }
  for (size_t begin = 0; !text.empty() && begin <= text.size();) {
    const size_t end = std::min(text.find_first_of(delimiters, begin), text.size());
    if (end > begin || !skip_empty) tokens.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return tokens;
}

void infer_split(const OpCall& call) {
  call.shape_of_rank(0, 1);
  call.shape_of_rank(1, 0);
  call.outputs[0].shape = {kUnknown, 2};
  call.outputs[1].shape = {kUnknown};
  call.outputs[2].shape = {2};
}

/// The result is a sparse matrix with a row for each string.
Kernel split_kernel(
    std::function<Tokens(std::string_view text, std::string_view separator)> split) {
  return {[split = std::move(split)](const KernelContext& c) {
    if (c.input(0).rank() != 1)
      throw ExecutionError("expected a vector of strings, got {}", c.input(0).spec());
    std::vector<int64_t> indices;
    Tokens all;
    int64_t row = 0;
    int64_t widest = 0;
    for (const std::string& text : c.input(0).values<std::string>()) {
      int64_t column = 0;
      for (std::string& token : split(text, c.input(1).item<std::string>())) {
        indices.insert(indices.end(), {row, column++});
        all.push_back(std::move(token));
      }
      widest = std::max(widest, column);
      ++row;
    }
    c.output(0) = Tensor::of({std::ssize(all), 2}, indices);
    c.output(1) = Tensor::vector(all);
    c.output(2) = Tensor::vector<int64_t>({row, widest});
  }};
}

constexpr int32_t kInvalid = -1;

/// The code point at `at`, which moves past it. An ill-formed sequence is `kInvalid`, and is as
/// long as it could have been the start of a well-formed one (the Unicode standard, table 3-7).
int32_t read_utf8(std::string_view text, size_t& at) {
  const auto byte = [&] { return static_cast<int32_t>(static_cast<unsigned char>(text[at])); };
  const int32_t lead = byte();
  ++at;
  if (lead < 0x80) return lead;
  if (lead < 0xc2 || lead > 0xf4) return kInvalid;
  const int trailing = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  int32_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int32_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  int32_t point = lead & (0x3f >> trailing);
  for (int count = 0; count < trailing; ++count, ++at, low = 0x80, high = 0xbf) {
    if (at == text.size() || byte() < low || byte() > high) return kInvalid;
    point = point << 6 | (byte() & 0x3f);
  }
  return point;
}

void write_utf8(int32_t point, std::string& text) {
  const int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(trailing == 0 ? point : (0xff80 >> trailing | point >> (6 * trailing)));
  for (int left = trailing - 1; left >= 0; --left)
    text += static_cast<char>(0x80 | (point >> (6 * left) & 0x3f));
}

/// What becomes of a character that is not valid.
class ErrorPolicy {
 public:
  ErrorPolicy(const OpCall& call, std::string_view encoding_attr)
      : mode_(call.attr<std::string>("errors")) {
    const auto& encoding = call.attr<std::string>(encoding_attr);
    const int64_t replacement = call.attr<int64_t>("replacement_char");
    if (encoding != "UTF-8" && encoding != "utf-8" && encoding != "UTF8" && encoding != "utf8") {
      throw ValueError("the native engine knows only the encoding UTF-8, got {:?}", encoding);
    }
    if (mode_ != "strict" && mode_ != "replace" && mode_ != "ignore") {
      throw ValueError("errors must be strict, replace or ignore, got {:?}", mode_);
    }
    if (replacement < 0 || replacement > 0x10ffff)
      throw ValueError("{} is not a code point", replacement);
    replacement_ = static_cast<int32_t>(replacement);
  }

  /// Nothing if the character is to be dropped.
  std::optional<int32_t> substitute(size_t element) const {
    if (mode_ == "strict") throw ExecutionError("element {} is not valid Unicode", element);
    return mode_ == "replace" ? std::optional(replacement_) : std::nullopt;
  }

 private:
  std::string mode_;
  int32_t replacement_;
};

Kernel prepare_decode(const OpCall& call) {
  return {[policy = ErrorPolicy(call, "input_encoding"),
           drops_controls = call.attr<bool>("replace_control_characters"),
           dtype = call.outputs[0].dtype](const KernelContext& c) {
    std::vector<int64_t> splits = {0};
    std::vector<int32_t> points;
    std::vector<int64_t> starts;
    for (const std::string& text : c.input(0).values<std::string>()) {
      for (size_t at = 0; at < text.size();) {
        const auto start = static_cast<int64_t>(at);
        std::optional<int32_t> point = read_utf8(text, at);
        if (point == kInvalid || (drops_controls && point < 0x20))
          point = policy.substitute(splits.size() - 1);
        if (!point) continue;
        points.push_back(*point);
        starts.push_back(start);
      }
      splits.push_back(std::ssize(points));
    }
    c.output(0) = integer_tensor(dtype, {std::ssize(splits)}, splits);
    c.output(1) = Tensor::vector(points);
    if (c.outputs.size() > 2) c.output(2) = Tensor::vector(starts);
  }};
}

void infer_encode(const OpCall& call) {
  call.shape_of_rank(0, 1);
  const int64_t splits = call.shape_of_rank(1, 1)[0];
  if (splits == 0) throw ValueError("the splits must not be empty");
  call.outputs[0].shape = {splits == kUnknown ? kUnknown : splits - 1};
}

Kernel prepare_encode(const OpCall& call) {
  return {[policy = ErrorPolicy(call, "output_encoding")](const KernelContext& c) {
    const std::vector<int64_t> splits = c.input(1).to_integers();
    const auto points = c.input(0).values<int32_t>();
    if (splits.front() != 0 || splits.back() != std::ssize(points) ||
        !std::ranges::is_sorted(splits)) {
      throw ExecutionError("the splits must rise from 0 to {}, got {}", points.size(), c.input(1));
    }
    for (size_t row = 0; row + 1 < splits.size(); ++row) {
      std::string text;
      for (const int32_t given : points.subspan(splits[row], splits[row + 1] - splits[row])) {
        const bool valid = given >= 0 && given <= 0x10ffff && (given < 0xd800 || given > 0xdfff);
        if (const auto point = valid ? given : policy.substitute(row)) write_utf8(*point, text);
      }
      c.out<std::string>()[row] = std::move(text);
    }
  }};
}

}  // namespace

void register_tokenize_ops(OpRegistry& ops) {
  ops.add(
      "StringSplit(input: string, delimiter: string) -> (indices: int64, values: string, shape: "
      "int64)",
      {.defaults = {{"skip_empty", true}},
       .kind = OpKind::kProduce,
       .infer = infer_split,
       .prepare = [](const OpCall& call) {
         return split_kernel([skip = call.attr<bool>("skip_empty")](auto text, auto delimiters) {
           return split_at_bytes(text, delimiters, skip);
         });
       }});
  ops.add(
      "StringSplitV2(input: string, sep: string) -> (indices: int64, values: string, shape: int64)",
      {.defaults = {{"maxsplit", -1}},
       .kind = OpKind::kProduce,
       .infer = infer_split,
       .prepare = [](const OpCall& call) {
         return split_kernel([most = call.attr<int64_t>("maxsplit")](auto text, auto separator) {
           return split_at_text(text, separator, most);
         });
       }});

  const Attrs errors = {
      {"errors", "replace"}, {"replacement_char", 0xfffd}, {"Tsplits", DType::kInt64}};
  OpDef decode{.defaults = errors,
               .kind = OpKind::kProduce,
               .infer =
                   [](const OpCall& call) {
                     for (TensorInfo& output : call.outputs) output.shape = {kUnknown};
                   },
               .prepare = prepare_decode};
  decode.defaults.emplace("replace_control_characters", false);
  ops.add("UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32)", decode);
  ops.add(
      "UnicodeDecodeWithOffsets(input: string) -> (row_splits: Tsplits, char_values: int32, "
      "char_to_byte_starts: int64)",
      decode);
  ops.add("UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string)",
          {.defaults = errors, .infer = infer_encode, .prepare = prepare_encode});
}

}  // namespace hansa::internal
