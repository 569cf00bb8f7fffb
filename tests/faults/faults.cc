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

template <typename... Arguments>
int step(const char* name, bool needs_space, Arguments... arguments) {
  static const int fault = std::atoi(std::getenv("FAULT"));
  static const int chosen = std::atoi(std::getenv("FAULT_STEP"));
  const int number = ++steps;
  if (fault != 0 && number == chosen) std::raise(fault);
  if (fault == 0 && number >= chosen && needs_space) {
    errno = ENOSPC;
    return -1;
  }
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {
int fsync(int file) { return step("fsync", true, file); }
int rename(const char* from, const char* to) noexcept { return step("rename", true, from, to); }
int remove(const char* path) noexcept { return step("remove", false, path); }
}
