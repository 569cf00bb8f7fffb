#include "hansa/base/denormals.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace hansa {
namespace {

// MXCSR's flags for flushing results and for reading operands as zero.
constexpr unsigned kFlush = 0x8040;

#ifdef __SSE2__
unsigned mode() { return _mm_getcsr() & kFlush; }

void set_mode(unsigned wanted) {
  if (mode() != wanted) _mm_setcsr((_mm_getcsr() & ~kFlush) | wanted);
}
#else
unsigned mode() { return 0; }
void set_mode(unsigned /*wanted*/) {}
#endif

}  // namespace

bool flushes_denormals() { return mode() == kFlush; }

DenormalMode::DenormalMode(bool flush) : outer_(mode()) { set_mode(flush ? kFlush : 0); }
DenormalMode::~DenormalMode() { set_mode(outer_); }

}  // namespace hansa
