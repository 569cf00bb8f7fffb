// Usage: write_samples FOLDER [CONFORMANCE]
//
// Writes what `make fuzz` starts from and what `make interop` gives to TFF: a folder of seeds per
// fuzzer, and in calls/ a folder per call with its computation, argument and expected result. Each
// case in CONFORMANCE that has a result is read and written again, as one more call.
#include <nlohmann/json.hpp>

#include "cli/printers/describe.h"
#include "hansa/formats/graph_format.h"
#include "hansa/hansa.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace hansa::test {
namespace {

namespace fs = std::filesystem;

void write_values(const fs::path& out) {
  int count = 0;
  for (const auto& [value, type] : sample_values()) {
    const std::string name = std::to_string(count++);
    write_file(out / "value" / name, serialize_value(value, type));
    write_file(out / "json" / name, fmt::format("{}\n{}", type, value_to_json(value, type)));
    write_file(out / "type" / name, to_string(type));
    write_file(out / "type" / (name + ".pb"), serialize_type(type));
  }
}

void write_calls(const fs::path& out) {
  write_file(out / "text/graph", kGraphText);
  write_file(out / "graph/graph", serialize_graph(deserialize_graph(kGraphText, kAsText)));
  for (const auto& [name, computation, json] : sample_calls()) {
    const Type& type = computation.type();
    write_file(out / "computation" / name, serialize_computation(computation));
    write_file(out / "text" / name, serialize_computation(computation, Encoding::kText));
    write_file(out / "type" / name, to_formatted_string(type));

    const fs::path call = out / "calls/built" / name;
    write_file(call / "computation.pb", serialize_computation(computation));
    std::optional<Value> argument;
    if (type.parameter()) {
      argument = value_from_json(json, *type.parameter());
      write_file(call / "argument.pb", serialize_value(*argument, *type.parameter()));
    }
    const Value result = Runtime().run(Computation(computation), argument, {.clients = 3});
    write_file(call / "expected.pb", serialize_value(result, type.result()));
    write_file(call / "case.json", R"({"clients": 3, "rtol": 1e-5, "atol": 1e-6})");
  }
}

void write_data(const fs::path& out) {
  using std::string_literals::operator""s;
  // A tf.train.Example with a string, a float and two integers.
  write_file(out / "data/example",
             "\x0A\x28\x0A\x0A\x0A\x01s\x12\x05\x0A\x03\x0A\x01x"
             "\x0A\x0D\x0A\x01r\x12\x08\x12\x06\x0A\x04\x00\x00\x80\x3F"
             "\x0A\x0B\x0A\x01i\x12\x06\x1A\x04\x0A\x02\x01\x02"s);
  for (const std::string dtype : {"<f4", ">U1", "|S4"}) {
    const std::string header = "{'descr': '" + dtype + "', 'fortran_order': True, 'shape': (2, 1)}";
    write_file(out / "data" / dtype.substr(1), "\x93NUMPY\1\0"s + static_cast<char>(header.size()) +
                                                   '\0' + header + "\0\0\0x\0\0\0y"s);
  }
}

void rewrite_case(const fs::path& from, const fs::path& out) {
  const std::string text = read_file(from / "case.json");
  const nlohmann::json facts = nlohmann::json::parse(text);
  if (!facts.contains("expected")) return;
  const Expr computation = deserialize_computation(
      read_file(from / "computation.pb"),
      {.secure_sum_is_bitwidth = facts["producer"].get<std::string>().starts_with("TFF 0.19")});
  for (const Expr& local : cli::local_computations_in(computation)) {
    write_file(out / "graph" / local.name(), serialize_graph(graph_program_of(local)->graph()));
  }
  const fs::path call = out / "calls" / from.parent_path().filename() / from.filename();
  const auto write_value = [&](const std::string& key, const Type& type) {
    write_file(call / (key + ".pb"),
               serialize_value(value_from_json(facts[key].dump(), type), type));
  };
  write_file(call / "computation.pb", serialize_computation(computation));
  if (computation.type().parameter()) write_value("argument", *computation.type().parameter());
  write_value("expected", computation.type().result());
  write_file(call / "case.json", text);
}

}  // namespace
}  // namespace hansa::test

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  hansa::test::write_values(argv[1]);
  hansa::test::write_calls(argv[1]);
  hansa::test::write_data(argv[1]);
  if (argc < 3) return 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(argv[2])) {
    if (entry.path().filename() != "case.json") continue;
    hansa::test::rewrite_case(entry.path().parent_path(), argv[1]);
  }
  return 0;
}
