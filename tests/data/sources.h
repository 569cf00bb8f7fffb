// A fixture that reads the files in a scratch folder as an experiment would.
#pragma once

#include <gmock/gmock.h>

#include <map>

#include "hansa/program/settings/data_settings.h"
#include "hansa/program/settings/settings_file.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::data {

/// Examples as text, such as "[[1,2],[3,4]] [0,1]", by client.
using Contents = std::map<std::string, std::string>;

inline std::string content_of(const Examples& examples) {
  std::vector<std::string> parts;
  for (const auto& batch : read_all(*make_batches(examples, {.batch_size = 0}))) {
    for (const Tensor& tensor : batch) parts.push_back(to_string(tensor, 1000));
  }
  return join(parts, " ");
}

inline Contents contents_of(const ClientDataPtr& clients) {
  Contents contents;
  for (size_t client = 0; clients && client < clients->size(); ++client) {
    contents[clients->id(client)] = content_of(clients->load(client));
  }
  return contents;
}

class SourceTest : public testing::Test {
 protected:
  void write(const std::string& name, std::string_view content) const {
    test::write_file(folder_ / name, content);
  }

  /// `keys` is the inside of a TOML inline table.
  program::DataSettings settings(const std::string& keys) const {
    write("data.toml", "data = {" + keys + "}");
    return program::read_data_settings(program::read_settings(folder_ / "data.toml")["data"]);
  }

  Federation read(const std::string& keys, const DataRequest& request = {}) const {
    return settings(keys).read(request);
  }

  /// The message with which the data, or one of its clients, is refused.
  template <typename E = ValueError>
  std::string refusal(const std::string& keys, const DataRequest& request = {}) const {
    return test::message_of<E>([&] {
      const Federation federation = read(keys, request);
      contents_of(federation.train);
      contents_of(federation.test);
    });
  }

  const test::ScratchFolder folder_;
};

}  // namespace hansa::data
