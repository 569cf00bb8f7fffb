#include "hansa/program/algorithms/algorithms.h"

#include "hansa/base/declaration.h"

namespace hansa::program {

const std::vector<AlgorithmDef>& algorithm_defs() {
  static const std::vector<AlgorithmDef> defs = [] {
    std::vector<AlgorithmDef> all = baseline_algorithm_defs();
    all.insert(all.end(),
               {HANSA_DECLARED(AlgorithmDef, fed_buff), HANSA_DECLARED(AlgorithmDef, fed_recon),
                HANSA_DECLARED(AlgorithmDef, kmeans), HANSA_DECLARED(AlgorithmDef, fed_eval),
                HANSA_DECLARED(AlgorithmDef, local), HANSA_DECLARED(AlgorithmDef, central)});
    return all;
  }();
  return defs;
}

}  // namespace hansa::program
