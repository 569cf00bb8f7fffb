#pragma once

#include <omp.h>

namespace hansa::kernels {

/// Holds OpenMP, and so oneDNN, to the calling thread, and restores that thread's setting after.
/// oneDNN reads the setting both when it creates a primitive and when it runs one.
class OneThread {
 public:
  OneThread() : previous_(omp_get_max_threads()) { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(previous_); }

  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int previous_;
};

}  // namespace hansa::kernels
