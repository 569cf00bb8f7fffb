#include "hansa/formats/wire/message.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "hansa/base/error.h"
#include "hansa/formats/wire/federated.pb.h"
#include "hansa/formats/wire/graph.pb.h"
#include "hansa/formats/wire/scan.h"

namespace hansa::wire {
namespace {

namespace pb = google::protobuf;

struct Kind {
  std::string_view name;
  const Message* prototype;
};

/// In the order of `MessageKind`.
std::array<Kind, 5> kinds() {
  return {{{"Computation", &Computation::default_instance()},
           {"Value", &Value::default_instance()},
           {"GraphDef", &GraphDef::default_instance()},
           {"FunctionDef", &FunctionDef::default_instance()},
           {"Type", &Type::default_instance()}}};
}

/// Lets text spell out an `Any` under TensorFlow's name for its message.
class AnyTypes : public pb::TextFormat::Finder {
 public:
  const pb::Descriptor* FindAnyType(const Message& /*any*/, const std::string& prefix,
                                    const std::string& name) const override {
    const std::string url = prefix + name;
    if (url == kGraphUrl) return GraphDef::descriptor();
    if (url == kFunctionUrl) return FunctionDef::descriptor();
    return url == kTensorUrl ? TensorProto::descriptor() : nullptr;
  }
};

/// Stops at the first fault. How far it came is counted in lines and columns.
struct TextFaults : pb::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (!fit.fault.empty()) return;
    fit.fault = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
    fit.fields = (static_cast<size_t>(std::max(line, 0)) << 32) + static_cast<uint32_t>(column);
  }
  Fit fit;
};

Fit parse_text(Message& message, std::string_view text) {
  const AnyTypes any_types;
  TextFaults faults;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&faults);
  parser.SetFinder(&any_types);
  parser.SetRecursionLimit(kMessageDepth);
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&input, &message)) faults.AddError(0, 0, "it does not parse");
  return faults.fit;
}

Fit fit_of(const Message& prototype, std::string_view bytes, Encoding encoding) {
  if (encoding == Encoding::kBinary) return scan(bytes, *prototype.GetDescriptor());
  return parse_text(*std::unique_ptr<Message>(prototype.New()), bytes);
}

/// The index of the kind whose schema fits best, and how well.
std::pair<size_t, Fit> best_fit(std::string_view bytes, Encoding encoding) {
  const pb::LogSilencer quiet;
  const auto score = [](const Fit& fit) { return std::pair(fit.is_exact(), fit.fields); };
  std::pair<size_t, Fit> best;
  for (size_t index = 0; index < kinds().size(); ++index) {
    Fit fit = fit_of(*kinds()[index].prototype, bytes, encoding);
    if (index == 0 || score(fit) > score(best.second)) best = {index, std::move(fit)};
  }
  return best;
}

bool is_all_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char byte) {
    return byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t';
  });
}

/// Throws unless the only flaw is fields that the schema lacks, which a later version may add.
void explain(const Message& message, std::string_view bytes, Encoding encoding, const Fit& fit) {
  const auto all = kinds();
  const auto* expected = std::ranges::find(all, message.GetDescriptor(), [](const Kind& kind) {
    return kind.prototype->GetDescriptor();
  });
  const std::string_view name =
      expected == all.end() ? std::string_view(message.GetDescriptor()->name()) : expected->name;
  if (fit.too_deep) throw LimitError("cannot read the {}: {}", name, fit.fault);
  if (expected != all.end()) {
    const auto [index, best] = best_fit(bytes, encoding);
    if (&all[index] != expected && best.is_exact() &&
        (!fit.fault.empty() || best.fields > fit.fields)) {
      throw ValueError("expected a {}, got a {}", name, all[index].name);
    }
  }
  if (fit.fault.empty()) return;
  // Only these kinds come in files.
  if (expected != all.end() && encoding == Encoding::kBinary && is_all_text(bytes)) {
    throw ValueError("expected a binary {}, got text; a text proto's name must end in .pbtxt{}",
                     name, name == "Value" ? ", and that of JSON in .json" : "");
  }
  if (encoding == Encoding::kText && !is_all_text(bytes)) {
    throw ValueError("expected a {} as UTF-8 text, got binary data or another encoding", name);
  }
  throw ValueError("cannot read the {}: {}", name, fit.fault);
}

}  // namespace

void check_message_size(size_t bytes) {
  if (bytes <= limits::kMessageBytes) return;
  throw LimitError("a protocol buffer cannot be larger than {} bytes", limits::kMessageBytes);
}

void check_url(std::string_view url, std::string_view expected) {
  if (url != expected) throw ValueError("expected an Any that holds {}, got {:?}", expected, url);
}

void check_kind(const Message& message, std::string_view bytes, Encoding encoding) {
  if (encoding == Encoding::kText) return;
  explain(message, bytes, encoding, scan(bytes, *message.GetDescriptor()));
}

bool parse_binary(Message& message, std::string_view bytes) {
  check_message_size(bytes.size());
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 static_cast<int>(bytes.size()));
  input.SetRecursionLimit(kMessageDepth);
  return message.ParseFromCodedStream(&input);
}

void parse_into(Message& message, std::string_view bytes, Encoding encoding) {
  check_message_size(bytes.size());
  const pb::LogSilencer quiet;
  const Fit fit = encoding == Encoding::kText ? parse_text(message, bytes)
                                              : scan(bytes, *message.GetDescriptor());
  if (!fit.is_exact()) explain(message, bytes, encoding, fit);
  // Only the binary parser checks that names are UTF-8, so text goes through it too.
  if (!(encoding == Encoding::kText ? parse_binary(message, serialize(message))
                                    : parse_binary(message, bytes))) {
    explain(message, bytes, encoding, {"a name is not UTF-8, or a list of numbers is damaged"});
  }
}

std::string serialize(const Message& message, Encoding encoding) {
  check_message_size(message.ByteSizeLong());
  const pb::LogSilencer quiet;
  std::string bytes = message.SerializeAsString();
  if (encoding == Encoding::kBinary) return bytes;
  const AnyTypes any_types;
  pb::TextFormat::Printer printer;
  printer.SetExpandAny(true);
  printer.SetFinder(&any_types);
  printer.PrintToString(message, &bytes);
  // The printer gives an unknown field by its number, which no parser accepts.
  if (const Fit fit = fit_of(message, bytes, encoding); !fit.is_exact()) {
    throw ValueError("it has fields that only the binary form can hold, so write that ({})",
                     fit.fault);
  }
  return bytes;
}

}  // namespace hansa::wire

namespace hansa {

MessageKind identify_message(std::string_view bytes, Encoding encoding) {
  wire::check_message_size(bytes.size());
  return static_cast<MessageKind>(wire::best_fit(bytes, encoding).first);
}

}  // namespace hansa
