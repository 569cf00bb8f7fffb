// Internal. The distribution of the privacy loss of the Poisson-sampled Gaussian, over many rounds.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <map>
#include <vector>

namespace hansa::privacy::internal {

/// One round's loss is put on a grid in a way that can only overstate it (Doroshenko et al. 2022).
/// Rounds then add up as a power of its Fourier transform (Koskela et al. 2020), so a call costs
/// one transform, however many rounds there are.
class LossDistribution {
 public:
  /// `rate` is strictly between 0 and 1.
  LossDistribution(double rate, double noise_multiplier);

  /// Infinite if `delta` is too small to be told from rounding.
  double epsilon(double rounds, double delta);

 private:
  /// One round's loss when a client is removed, or when one is added.
  struct Losses {
    /// `masses[i]` is the chance of a loss of `first + i` steps.
    int64_t first = 0;
    std::vector<double> masses;
    /// The tilt, per step, and the logarithm of the moment generating function there.
    std::vector<std::pair<double, double>> moments;
  };
  using Grid = std::array<Losses, 2>;
  using Numbers = std::vector<std::complex<double>>;

  /// The loss at an output, in units of the clip, and its inverse.
  double loss_at(double output) const;
  double output_at(double loss) const;
  const Grid& grid(double step);
  void prepare_spectra(double step, size_t size);

  double rate_;
  double sigma_;
  double finest_step_;
  std::map<double, Grid> grids_;

  // For the last step and size that were used.
  double spectra_step_ = 0;
  Numbers roots_;
  /// The logarithms of the first halves of the two transforms.
  std::array<Numbers, 2> log_spectra_;
};

}  // namespace hansa::privacy::internal
