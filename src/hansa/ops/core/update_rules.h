// Internal. The optimizers' ops and their formulas, for numbers or for an engine's own arrays.
#pragma once

#include <algorithm>
#include <cmath>

#include "hansa/graph/attr.h"

namespace hansa::internal::update_rules {

using std::abs;
using std::max;
using std::sqrt;

inline constexpr size_t kMostScalars = 6;

// A rule updates one element `x` of each variable, given its gradient and the scalars `s`.

template <typename S>
auto adam_rate(const S& s) {
  return s[2] * sqrt(1 - s[1]) / (1 - s[0]);
}

inline constexpr auto kAdam = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, m, v] = x;
  m += (g - m) * (1 - s[3]);
  v += (g * g - v) * (1 - s[4]);
  var -= (nesterov ? g * (1 - s[3]) + s[3] * m : m) * adam_rate(s) / (sqrt(v) + s[5]);
};
inline constexpr auto kAmsgrad = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, m, v, most] = x;
  m += (g - m) * (1 - s[3]);
  v += (g * g - v) * (1 - s[4]);
  most = max(most, v);
  var -= m * adam_rate(s) / (sqrt(most) + s[5]);
};
inline constexpr auto kAdaMax = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, m, v] = x;
  m += (g - m) * (1 - s[2]);
  v = max(s[3] * v, abs(g));
  var -= s[1] / (1 - s[0]) * (m / (v + s[4]));
};
inline constexpr auto kMomentum = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, accum] = x;
  accum = accum * s[1] + g;
  var -= nesterov ? g * s[0] + accum * s[1] * s[0] : accum * s[0];
};
inline constexpr auto kKerasMomentum = [](auto& x, auto g, const auto& s, bool nesterov) {
  auto& [var, accum] = x;
  accum = accum * s[1] - g * s[0];
  var += nesterov ? accum * s[1] - g * s[0] : accum;
};
// The first version has no epsilon, which leaves that scalar zero.
inline constexpr auto kAdagrad = [](auto& x, auto g, const auto& s, bool update_slots) {
  auto& [var, accum] = x;
  if (update_slots) accum += g * g;
  var -= g * s[0] / (sqrt(accum) + s[1]);
};
inline constexpr auto kAdadelta = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, accum, accum_update] = x;
  accum = accum * s[1] + g * g * (1 - s[1]);
  const auto update = sqrt(accum_update + s[2]) / sqrt(accum + s[2]) * g;
  var -= update * s[0];
  accum_update = accum_update * s[1] + update * update * (1 - s[1]);
};
inline constexpr auto kRmsProp = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, square, mom] = x;
  square += (g * g - square) * (1 - s[1]);
  mom = mom * s[2] + g * s[0] / sqrt(square + s[3]);
  var -= mom;
};
inline constexpr auto kCenteredRmsProp = [](auto& x, auto g, const auto& s, bool /*flag*/) {
  auto& [var, mean, square, mom] = x;
  square += (g * g - square) * (1 - s[1]);
  mean += (g - mean) * (1 - s[1]);
  mom = mom * s[2] + g * s[0] / sqrt(square - mean * mean + s[3]);
  var -= mom;
};

/// The op "ResourceApply" + `name`. Its inputs are the variables, and then "grad" among the
/// scalars.
template <size_t kVariables, const auto& kRule>
struct UpdateOp {
  std::string name;
  std::vector<std::string> inputs;
  /// The boolean attribute with its default, if it has one.
  Attrs flag;
};

template <typename Visit>
void for_each_update_op(const Visit& visit) {
  const Attrs nesterov = {{"use_nesterov", false}};
  const Attrs slots = {{"update_slots", true}};
  visit(UpdateOp<3, kAdam>{
      "Adam",
      {"var", "m", "v", "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon", "grad"},
      nesterov});
  visit(UpdateOp<4, kAmsgrad>{"AdamWithAmsgrad",
                              {"var", "m", "v", "vhat", "beta1_power", "beta2_power", "lr", "beta1",
                               "beta2", "epsilon", "grad"}});
  visit(UpdateOp<3, kAdaMax>{
      "AdaMax", {"var", "m", "v", "beta1_power", "lr", "beta1", "beta2", "epsilon", "grad"}});
  visit(UpdateOp<2, kMomentum>{"Momentum", {"var", "accum", "lr", "grad", "momentum"}, nesterov});
  visit(UpdateOp<2, kKerasMomentum>{
      "KerasMomentum", {"var", "accum", "lr", "grad", "momentum"}, nesterov});
  visit(UpdateOp<2, kAdagrad>{"Adagrad", {"var", "accum", "lr", "grad"}, slots});
  visit(UpdateOp<2, kAdagrad>{"AdagradV2", {"var", "accum", "lr", "epsilon", "grad"}, slots});
  visit(UpdateOp<3, kAdadelta>{"Adadelta",
                               {"var", "accum", "accum_update", "lr", "rho", "epsilon", "grad"}});
  visit(UpdateOp<3, kRmsProp>{"RMSProp",
                              {"var", "ms", "mom", "lr", "rho", "momentum", "epsilon", "grad"}});
  visit(UpdateOp<4, kCenteredRmsProp>{
      "CenteredRMSProp", {"var", "mg", "ms", "mom", "lr", "rho", "momentum", "epsilon", "grad"}});
}

}  // namespace hansa::internal::update_rules
