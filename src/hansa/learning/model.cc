#include "hansa/learning/model.h"

#include "hansa/language/computation.h"

namespace hansa::learning {

Type totals_type(const Model& model) {
  return local_computation(model.initial_totals).type().result();
}

}  // namespace hansa::learning
