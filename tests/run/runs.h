// A fixture that runs a small experiment in a scratch folder, and can stop it after any round.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "hansa/program/run_experiment.h"
#include "tests/support/files.h"
#include "tests/support/idx.h"
#include "tests/support/messages.h"

namespace hansa::program {

namespace fs = std::filesystem;
using test::message_of;
using test::read_file;
using test::write_file;
using testing::HasSubstr;
using testing::Not;
using Overrides = std::vector<std::string>;

inline Overrides operator+(Overrides first, const Overrides& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class RunsTest : public testing::Test {
 protected:
  struct How {
    bool resume = false;
    int64_t stop_after = -1;
    std::string folder = "run";
  };

  RunEnd run(const Overrides& overrides, const How& how) {
    out_.str("");
    warnings_.str("");
    const fs::path rows = folder_ / how.folder / "metrics.partial.csv";
    // The first question comes before the round, and the others from inside it.
    const auto should_stop = [&, questions = 0]() mutable {
      return how.stop_after >= 0 && std::ranges::count(read_file(rows), '\n') > how.stop_after &&
             ++questions > 1;
    };
    return run_experiment(read_experiment(file_, overrides),
                          {folder_ / how.folder, 2, false, how.resume, should_stop}, out_,
                          warnings_);
  }
  RunEnd run(const Overrides& overrides = {}) { return run(overrides, {}); }
  RunEnd resume(const Overrides& overrides = {}) { return run(overrides, {.resume = true}); }

  std::string read(const fs::path& name) const { return read_file(folder_ / name); }

  /// The model, and the metrics without their times.
  std::string results(const fs::path& folder = "run") const {
    std::string text = read(folder / "model.safetensors");
    std::istringstream rows(read(folder / "metrics.csv"));
    for (std::string row; std::getline(rows, row);) {
      const size_t first = row.find(',');
      text += row.erase(first, row.find(',', first + 1) - first) + "\n";
    }
    return text;
  }

  /// Every file in the run's folder.
  std::map<fs::path, std::string> files() const {
    std::map<fs::path, std::string> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / "run")) {
      if (entry.is_regular_file()) found[entry.path()] = read_file(entry.path());
    }
    return found;
  }

  const test::ScratchFolder folder_;
  fs::path file_ = test::write_quarters_experiment(folder_.path());
  std::ostringstream out_;
  std::ostringstream warnings_;
};

}  // namespace hansa::program
