#include "hansa/report/report_file.h"

#include <algorithm>
#include <ostream>

#include "hansa/base/escape.h"
#include "hansa/base/file.h"
#include "hansa/program/outputs.h"
#include "hansa/report/report.h"
#include "hansa/runtime/ranks.h"

namespace hansa::report {

namespace fs = std::filesystem;

void write_report(const std::vector<fs::path>& folders, const fs::path& file, std::ostream& out,
                  std::ostream& warnings) {
  const std::vector<Group> groups = read_results(folders);
  for (const Group& group : groups) {
    if (std::ranges::any_of(group.runs, &RunResults::is_edited)) {
      warnings << fmt::format(
          "warning: {}: metrics.csv has been saved since the run wrote it, and is shown as it is\n",
          without_controls(group.name));
    }
  }
  const std::string page = html_report(groups);
  if (file.has_parent_path()) make_folder(file.parent_path());
  write_whole_file(file, page);
  out << text_summary(groups) << "Wrote " << file.string() << std::endl;
}

program::RunEnd run_sweep_with_report(const program::Sweep& sweep,
                                      const program::RunOptions& options, std::ostream& out,
                                      std::ostream& warnings) {
  using program::layout::kReport;
  program::check_output(options.folder, kReport);
  const auto report = [&] {
    if (options.ranks && options.ranks->rank() != 0) return;
    out << '\n';
    write_report({options.folder}, options.folder / kReport.name, out, warnings);
  };
  try {
    if (program::run_sweep(sweep, options, out, warnings) == program::RunEnd::kStopped)
      return program::RunEnd::kStopped;
  } catch (const program::DivergedError&) {
    // A search over learning rates expects some to diverge.
    report();
    throw;
  }
  report();
  return program::RunEnd::kFinished;
}

}  // namespace hansa::report
