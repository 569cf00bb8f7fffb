#include <hansa/learning/algorithms.h>
#include <hansa/learning/sequential.h>
#include <hansa/runtime/runtime.h>

int main() {
  using namespace hansa;
  const learning::Model model = learning::sequential_classifier({3}, {learning::dense(2)});
  const learning::LearningProcess process = build_weighted_fed_avg(model, learning::sgd());
  const Value state = Runtime().run(process.initialize);
  return state["global_model_weights"]["trainable"]["dense.kernel"].tensor().shape() == Shape{3, 2}
             ? 0
             : 1;
}
