#include "cli/proto_file.h"

#include <cstdio>

#include "hansa/base/file.h"

namespace hansa::cli {

ProtoFile::ProtoFile(std::filesystem::path path, const ReadOptions& options)
    : path_(std::move(path)),
      options_(options),
      bytes_(read_small_file(path_, limits::kMessageBytes)) {
  if (bytes_.empty()) throw ValueError("{}: the file is empty", path_.string());
  options_.encoding = encoding_of(path_);
}

MessageKind ProtoFile::kind() const { return identify_message(bytes_, options_.encoding); }

void add_file_option(CLI::App& command, std::string& file, const std::string& description) {
  command.add_option("file", file, description)
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
}

void add_version_option(CLI::App& command, ReadOptions& options) {
  const auto set_version = [&options](const std::string& version) {
    try {
      options.secure_sum_is_bitwidth = secure_sum_is_bitwidth_in(version);
    } catch (const ValueError& error) {
      throw CLI::ValidationError("--tff-version", error.what());
    }
  };
  command
      .add_option_function<std::string>(
          "--tff-version", set_version,
          "The TFF that wrote the file; up to 0.19, federated_secure_sum takes a bit width")
      ->type_name("VERSION");
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_on_file("the standard output", "write");
  }
}

}  // namespace hansa::cli
