// A library that tests preload into `hansa`, to make a fault happen at a chosen step of its work
// on files. A step is a call of fsync, rename or remove; FAULT_STEP counts them from 1. FAULT is a
// signal's number, or 0 for a disk that is full from that step on.
#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace {

std::atomic<int> steps = 0;

/// Whether the step may go on.
bool step(bool needs_space) {
  static const int fault = std::atoi(std::getenv("FAULT"));
  static const int chosen = std::atoi(std::getenv("FAULT_STEP"));
  const int number = ++steps;
  if (fault != 0 && number == chosen) std::raise(fault);
  if (fault == 0 && number >= chosen && needs_space) {
    errno = ENOSPC;
    return false;
  }
  return true;
}

template <typename... Arguments>
int call_real(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {

// Only a power cut could tell whether the bytes reached the disk, and waiting for that is slow.
int fsync(int /*file*/) { return step(true) ? 0 : -1; }

int rename(const char* from, const char* to) noexcept {
  return step(true) ? call_real("rename", from, to) : -1;
}

int remove(const char* path) noexcept { return step(false) ? call_real("remove", path) : -1; }
}
