#include "hansa/backends/cpu/fusions.h"

namespace hansa::engine {

void optimize(Program& program, const PassObserver& observe, int64_t activation_bytes) {
  const auto run = [&](std::string_view name, const auto& pass) {
    pass(program);
    verify(program);
    if (observe) observe(name, program);
  };
  run("promote_variables", promote_variables);
  run("remove_dead_code", remove_dead_code);
  run("fold_constants", fold_constants);
  run("collapse_transposes", collapse_transposes);
  run("merge_duplicates", merge_duplicates);
  run("split_sums", split_sums);
  run("read_narrow_weights", read_narrow_weights);
  run("fold_pads", fold_pads);
  run("remove_dead_code", remove_dead_code);
  run("skip_dead_rows", skip_dead_rows);
  run("fuse_classifiers", fuse_classifiers);
  run("shrink_pool_gradients", shrink_pool_gradients);
  run("split_norms", split_norms);
  run("fuse_norms", fuse_norms);
  run("fuse_light_convs", fuse_light_convs);
  run("fold_norms", fold_norms);
  run("fuse_products", fuse_products);
  run("fuse_finite_checks", fuse_finite_checks);
  run("fuse_sign_checks", fuse_sign_checks);
  run("remove_dead_code", remove_dead_code);
  run("fuse_pooling", fuse_pooling);
  run("fuse_elementwise", fuse_elementwise);
  run("fuse_weight_passes", fuse_weight_passes);
  run("fuse_scalars", fuse_scalars);
  run("recompute_activations", [&](Program& all) { recompute_activations(all, activation_bytes); });
}

}  // namespace hansa::engine
