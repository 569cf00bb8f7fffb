#include "hansa/program/algorithms/algorithms.h"

// An algorithm defines `NAME_def`, and has one line here.
#define HANSA_ALGORITHMS(ALGORITHM) \
  ALGORITHM(fed_avg)                \
  ALGORITHM(fed_prox)               \
  ALGORITHM(fed_sgd)                \
  ALGORITHM(mime_lite)              \
  ALGORITHM(scaffold)               \
  ALGORITHM(fed_buff)               \
  ALGORITHM(fed_recon) ALGORITHM(kmeans) ALGORITHM(fed_eval) ALGORITHM(local) ALGORITHM(central)

namespace hansa::program {

#define HANSA_DECLARE(name) AlgorithmDef name##_def();
HANSA_ALGORITHMS(HANSA_DECLARE)
#undef HANSA_DECLARE

const std::vector<AlgorithmDef>& algorithm_defs() {
#define HANSA_LIST(name) name##_def(),
  static const std::vector<AlgorithmDef> defs = {HANSA_ALGORITHMS(HANSA_LIST)};
#undef HANSA_LIST
  return defs;
}

}  // namespace hansa::program
