#include "hansa/base/system.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <memory>

namespace hansa {

std::optional<MachineMemory> machine_memory() {
  struct sysinfo machine {};
  if (sysinfo(&machine) != 0) return std::nullopt;
  return MachineMemory{static_cast<int64_t>(machine.totalram * machine.mem_unit),
                       static_cast<int64_t>(machine.totalswap * machine.mem_unit)};
}

std::optional<int64_t> container_memory() {
  if (int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) return limit;
  return std::nullopt;
}

int64_t usable_memory() {
  const std::optional<MachineMemory> machine = machine_memory();
  if (!machine) return INT64_MAX;
  rlim_t bytes =
      std::min(machine->physical, container_memory().value_or(INT64_MAX)) + machine->swap;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur);
  }
  return static_cast<int64_t>(bytes);
}

int64_t data_bytes_in_use() {
  // The sixth number is the pages of data and stack.
  std::ifstream counts("/proc/self/statm");
  int64_t pages = 0;
  for (int field = 0; field < 6; ++field) counts >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

void prefer_huge_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, block, bytes))
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

std::vector<int64_t> allowed_cpus() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int64_t> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

std::optional<int64_t> container_cores() {
  // "QUOTA PERIOD" in microseconds, or "max PERIOD".
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  if (limit >> quota >> period && quota > 0 && period > 0) return (quota + period - 1) / period;
  return std::nullopt;
}

std::string cpu_identity() {
  std::ifstream info("/proc/cpuinfo");
  std::string identity;
  // An empty line ends the first processor's entry.
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* key : {"vendor_id", "cpu family", "model", "flags", "Features", "CPU "}) {
      if (line.starts_with(key)) identity += line + '\n';
    }
  }
  return identity;
}

bool claim_matrix_registers() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

std::filesystem::path own_program_link() { return "/proc/self/exe"; }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void name_process(const char* name) { prctl(PR_SET_NAME, name); }

void* open_isolated_library(const std::filesystem::path& file) {
  return dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
}

}  // namespace hansa
