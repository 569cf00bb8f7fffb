// Whether this thread's arithmetic treats denormal numbers as zero. Some CPUs take a hundred cycles
// over each, and the state of an optimizer decays into them.
#pragma once

namespace hansa {

bool flushes_denormals();

/// Sets the mode, and restores the caller's when it goes. It has no effect on other CPUs than x86.
class DenormalMode {
 public:
  explicit DenormalMode(bool flush);
  ~DenormalMode();
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;

 private:
  unsigned outer_;
};

}  // namespace hansa
