#include "hansa/program/sweep.h"

#include <algorithm>
#include <ostream>
#include <set>

#include "hansa/base/escape.h"
#include "hansa/base/file.h"
#include "hansa/base/random.h"
#include "hansa/program/settings/run_settings.h"
#include "hansa/program/settings/setting_edits.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/program/sweep_keys.h"
#include "hansa/run/run_files.h"
#include "hansa/run/run_record.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

struct Axis {
  std::string key;
  Setting::Array values;
};

struct Point {
  /// One for each axis.
  std::vector<Setting> values;
  /// The keys that its algorithm runs without.
  std::vector<std::string> idle;
};

std::string plain_text(const Setting& value) {
  const auto* text = std::get_if<std::string>(&value.content());
  return text != nullptr ? *text : to_toml(value);
}

const Setting::Array& distinct_items(const Setting& array) {
  if (array.items().empty()) array.fail("expected at least one value");
  std::set<std::string> seen;
  for (const Setting& item : array.items()) {
    if (!seen.insert(plain_text(item)).second) item.fail(to_toml(item) + " is listed twice");
  }
  return array.items();
}

void set_axis(const std::string& key, const Setting& values, std::vector<Axis>& axes) {
  if (key == "seed") values.fail("give the seeds with --seeds or sweep.seeds");
  std::erase_if(axes, [&](const Axis& axis) { return axis.key == key; });
  axes.push_back({key, distinct_items(values)});
}

/// A dotted key without quotes makes nested tables.
void add_axes(const Setting& table, const std::string& prefix, std::vector<Axis>& axes) {
  for (const auto& [name, entry] : table.entries()) {
    if (entry.is_table()) {
      add_axes(entry, Setting::child_key(prefix, name), axes);
    } else {
      set_axis(Setting::child_key(prefix, name), entry, axes);
    }
  }
}

void add_typed_axis(const std::string& text, std::vector<Axis>& axes) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    throw ValueError("--grid: expected KEY=VALUE,VALUE,..., got '{}'", text);
  }
  const std::string key = text.substr(0, equals);
  const std::string list = text.substr(equals + 1);
  const Setting::Origin origin{"--grid", {}};
  Setting values = parse_setting(key, "[" + list + "]", origin);
  if (!values.is_array()) {
    // Some are words without quotes.
    Setting::Array items;
    for (size_t from = 0; from <= list.size();) {
      const size_t to = std::min(list.find(',', from), list.size());
      items.push_back(parse_setting(key, list.substr(from, to - from), origin));
      from = to + 1;
    }
    values = Setting(key, origin, std::move(items));
  }
  set_axis(key, values, axes);
}

std::vector<Point> all_points(const std::vector<Axis>& axes, size_t seeds) {
  std::vector<Point> points(1);
  for (const Axis& axis : axes) {
    if (points.size() * axis.values.size() * seeds > kSweepRuns) {
      throw LimitError("the sweep has more than the limit of {} runs", kSweepRuns);
    }
    std::vector<Point> longer;
    for (const Point& point : points) {
      for (const Setting& value : axis.values) longer.emplace_back(point).values.push_back(value);
    }
    points = std::move(longer);
  }
  return points;
}

/// It depends only on the point, so that a sweep can grow. Where it cannot spell the point out, a
/// hash keeps it apart from others.
std::string folder_name(std::vector<std::string> assignments) {
  constexpr size_t kMostLetters = 120;
  std::ranges::sort(assignments);
  const std::string whole = join(assignments, ",");
  std::string name = whole.substr(0, kMostLetters);
  std::erase_if(name, [](char letter) {
    const bool alphanumeric = (letter >= 'a' && letter <= 'z') ||
                              (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9');
    return !alphanumeric && std::string_view("._-+=,").find(letter) == std::string_view::npos;
  });
  return name == whole ? name : fmt::format("{}-{:012x}", name, derive_key(0, whole) >> 16);
}

class Grid {
 public:
  explicit Grid(const Sweep& sweep)
      : top_(sweep.settings ? *sweep.settings
                            : read_experiment_settings(sweep.file, sweep.overrides)),
        algorithms_(sweep) {
    const Setting table = top_.get("sweep", Setting::Table());
    table.allow_keys({"seeds", "grid"});
    add_axes(table.get("grid", Setting::Table()), "", axes_);
    for (const std::string& text : sweep.grid) add_typed_axis(text, axes_);
    for (const Axis& axis : axes_) check_not_replaced(axis.key, axis.values.front(), sweep.given);
    const Setting* seeds = table.find("seeds");
    if (seeds == nullptr && axes_.empty()) {
      top_.fail("there is nothing to sweep; give --seeds or --grid, or add a [sweep] table");
    }
    seeds_ = seeds != nullptr ? distinct_items(*seeds) : Setting::Array{top_.get("seed", 0)};
    if (seeds_.size() > kSweepRuns) {
      throw LimitError("the sweep has more than the limit of {} runs", kSweepRuns);
    }
    points_ = all_points(axes_, seeds_.size());
    if (std::ranges::count(axes_, "train.algorithm", &Axis::key) > 0) share_out_keys();
  }

  size_t points() const { return points_.size(); }
  size_t seeds() const { return seeds_.size(); }

  SweepPoint describe(size_t point) const {
    const std::vector<std::string> assignments = assignments_of(points_[point]);
    SweepPoint described{.name = join(assignments)};
    const std::filesystem::path folder = folder_name(assignments);
    for (const Setting& seed : seeds_) {
      described.folders.push_back(folder / fmt::format("seed={}", seed.integer(0)));
    }
    return described;
  }

  const std::vector<std::string>& idle_keys(size_t point) const { return points_[point].idle; }

  Experiment experiment(size_t point, size_t seed) const {
    return algorithms_.read(settings_of(points_[point], seed), points_[point].idle);
  }

 private:
  Setting settings_of(const Point& point, size_t seed) const {
    Setting top = copy_as("", top_);
    for (size_t axis = 0; axis < axes_.size(); ++axis)
      set_setting(top, axes_[axis].key, point.values[axis]);
    set_setting(top, "seed", seeds_[seed]);
    return top;
  }

  /// Without the axes that mean nothing to its algorithm.
  std::vector<std::string> assignments_of(const Point& point) const {
    std::vector<std::string> assignments;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const std::string& key = axes_[axis].key;
      const auto covers = [&](const std::string& idle) {
        return key == idle || key.starts_with(idle + ".") || key.starts_with(idle + "[");
      };
      if (std::ranges::none_of(point.idle, covers))
        assignments.push_back(key + "=" + plain_text(point.values[axis]));
    }
    return assignments;
  }

  /// Points that differ only in keys that their algorithm lacks become one.
  void share_out_keys() {
    std::map<std::string, Setting> idle;
    std::set<std::string> taken;
    std::set<std::vector<std::string>> seen;
    std::vector<Point> distinct;
    for (Point& point : points_) {
      const Setting top = settings_of(point, 0);
      point.idle = algorithms_.idle_in(top);
      for (const Setting& setting : train_keys(top)) {
        if (std::ranges::count(point.idle, setting.key()) > 0) {
          idle.emplace(setting.key(), setting);
        } else {
          taken.insert(setting.key());
        }
      }
      if (seen.insert(assignments_of(point)).second) distinct.push_back(point);
    }
    for (const auto& [key, setting] : idle) {
      if (!taken.contains(key))
        setting.fail("none of the sweep's algorithms has a use for this key; remove it");
    }
    points_ = std::move(distinct);
  }

  Setting top_;
  SweptAlgorithms algorithms_;
  std::vector<Axis> axes_;
  Setting::Array seeds_;
  std::vector<Point> points_;
};

}  // namespace

RunEnd run_sweep(const Sweep& sweep, const RunOptions& options, std::ostream& out,
                 std::ostream& warnings) {
  const Grid grid(sweep);
  const bool writes = !options.ranks || options.ranks->rank() == 0;
  std::vector<SweepPoint> points;
  for (size_t point = 0; point < grid.points(); ++point) {
    points.push_back(grid.describe(point));
    if (!grid.idle_keys(point).empty() && writes) {
      warnings << fmt::format("warning: {} runs without {}, which it has no use for\n",
                              points.back().name, join(grid.idle_keys(point)));
    }
    const Experiment experiment = grid.experiment(point, 0);
    // A run that has begun may keep other defaults, and checks its own settings.
    read_run_settings(experiment.settings,
                      std::filesystem::exists(options.folder / points.back().folders.front()));
  }
  warnings.flush();
  std::optional<FolderLock> lock;
  if (writes) {
    lock.emplace(options.folder);
    // A file of that name that is not Hansa's is refused, not replaced.
    read_sweep_record(options.folder);
    remove_derived(options.folder, layout::kReport);
    write_sweep_record(options.folder, points);
  }

  const size_t runs = grid.points() * grid.seeds();
  size_t failures = 0;
  size_t diverged = 0;
  // Seed by seed, so that a sweep that is cut short already compares every point.
  for (size_t run = 0; run < runs; ++run) {
    // Ranks must stop together, which they do in the run.
    if (options.should_stop && run > 0 && !options.ranks && options.should_stop())
      return RunEnd::kStopped;
    const size_t point = run % grid.points();
    const size_t seed = run / grid.points();
    const std::string& name = points[point].folders[seed];
    if (writes) out << fmt::format("Run {} of {}: {}\n", run + 1, runs, name) << std::flush;
    RunOptions one = options;
    one.folder /= name;
    one.resume = true;
    try {
      const RunEnd end = run_experiment(grid.experiment(point, seed), one, out, warnings);
      if (end == RunEnd::kStopped) return end;
    } catch (const FileError&) {
      // A full disk or missing data would fail the others too.
      throw;
    } catch (const Error& error) {
      if (writes)
        warnings << fmt::format("warning: run {} failed: {}\n", name,
                                without_controls(error.what()));
      ++failures;
      if (dynamic_cast<const DivergedError*>(&error) != nullptr) ++diverged;
    }
  }
  if (diverged > 0 && diverged == failures)
    throw DivergedError("{} of the sweep's {} runs diverged", diverged, runs);
  if (failures > 0) {
    throw ExecutionError("{} of the sweep's {} runs failed; the warnings say why", failures, runs);
  }
  return RunEnd::kFinished;
}

}  // namespace hansa::program
