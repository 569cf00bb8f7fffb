// Finds out whether a launcher has started several ranks, and then loads the MPI plugin.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "hansa/base/environment.h"
#include "hansa/base/system.h"
#include "hansa/ranks/job_ranks.h"

namespace hansa {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSwitch = "HANSA_MPI";
constexpr const char* kPlugin = "libhansa_mpi.so";
constexpr const char* kHowToRunCopies = "For separate copies, set HANSA_MPI=off";

/// Zero unless MPI's launcher, or srun with PMI, has started this process.
int size_for_mpi() {
  // mpirun comes first: under Slurm, its ranks also inherit the step of its own daemons.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const std::string size = environment_variable(name); !size.empty())
      return std::atoi(size.c_str());
  }
  return 0;
}

int count_launched() {
  if (environment_variable(kSwitch) == "off") return 1;
  if (const int size = size_for_mpi(); size > 0) return size;
  // Only srun sets this. A batch script has SLURM_NTASKS, and `srun --pty` starts one shell.
  const int tasks = std::atoi(environment_variable("SLURM_STEP_NUM_TASKS").c_str());
  return tasks < 2 || !environment_variable("SLURM_PTY_PORT").empty() ? 1 : tasks;
}

/// The program or the Python module that this code is linked into.
fs::path own_file() {
  Dl_info info{};
  std::error_code ignored;
  // For a program, the name is only what it was called by.
  if (dladdr(reinterpret_cast<void*>(&own_file), &info) != 0 &&
      std::string_view(info.dli_fname).ends_with(".so")) {
    return fs::canonical(info.dli_fname, ignored);
  }
  return fs::read_symlink(own_program_link(), ignored);
}

std::string plugin_path() {
  if (std::string named = environment_variable(kSwitch); !named.empty()) return named;
  const fs::path folder = own_file().parent_path();
  // In a wheel that carries its libraries, the program lies in a folder beside the package.
  for (const fs::path& place :
       {folder, folder.parent_path() / "lib", folder.parent_path() / "hansa"}) {
    if (fs::exists(place / kPlugin)) return place / kPlugin;
  }
  return kPlugin;
}

std::shared_ptr<Ranks> join_job(int size) {
  if (size_for_mpi() == 0 && environment_variable("PMIX_RANK").empty()) {
    throw ValueError(
        "srun has started {} tasks without PMIx or PMI, so they cannot find each other; use srun "
        "--mpi=pmix. {}",
        size, kHowToRunCopies);
  }
  void* plugin = dlopen(plugin_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = plugin == nullptr ? nullptr : dlsym(plugin, internal::kOpenTransport);
  if (symbol == nullptr) {
    throw FileError(
        "this is one of {} ranks, but Hansa's MPI plugin cannot be loaded: {}. Install Open MPI "
        "(Debian's libopenmpi-dev) and build Hansa again, or name the plugin's file in HANSA_MPI. "
        "{}",
        size, dlerror(), kHowToRunCopies);
  }
  // What a rank starts inherits the launcher's variables, but is no rank.
  setenv(kSwitch, "off", 1);
  const auto open = reinterpret_cast<internal::OpenTransport*>(symbol);
  auto ranks = internal::join_ranks([=] { return std::unique_ptr<internal::Transport>(open()); });
  if (ranks->size() != size) {
    throw ValueError(
        "the launcher has started {} ranks, but MPI finds {}; use the launcher of the MPI that "
        "Hansa was built with",
        size, ranks->size());
  }
  return ranks;
}

}  // namespace

int launched_size() {
  // The switch is turned off later, for the processes that this one starts.
  static const int size = count_launched();
  return size;
}

std::shared_ptr<Ranks> launched_ranks() {
  // Never destroyed, since other threads may be using it as the process ends.
  static auto* const ranks = new std::shared_ptr<Ranks>();
  static std::exception_ptr failure;
  static std::once_flag once;
  std::call_once(once, [] {
    try {
      const int size = launched_size();
      if (size < 2) return;
      *ranks = join_job(size);
      std::atexit([] { (*ranks)->leave(); });
    } catch (...) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return *ranks;
}

}  // namespace hansa
