// Internal. Renyi differential privacy. A vector of divergences has one for each of a fixed list of
// orders, and they add up under composition.
#pragma once

#include <vector>

namespace hansa::privacy::internal {

/// For a noise multiplier of 1.
const std::vector<double>& gaussian_divergences();

/// For a client who is sampled with a probability strictly between 0 and 1, by the series of
/// Mironov, Talwar and Zhang 2019.
std::vector<double> sampled_gaussian_divergences(double rate, double noise_multiplier);

/// For `scale` times the divergences, by the conversion of Canonne, Kamath and Steinke 2020.
double renyi_epsilon(const std::vector<double>& divergences, double scale, double delta);

}  // namespace hansa::privacy::internal
