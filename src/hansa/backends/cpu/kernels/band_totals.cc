#include "hansa/backends/cpu/kernels/band_totals.h"

namespace hansa::kernels {

BandTotals::BandTotals(const Bands& bands, size_t channels)
    : channels_(channels),
      stride_((2 * channels + 15) / 16 * 16),
      totals_(bands.count() * stride_),
      rows_(bands.count()) {
  std::fill_n(totals_.data(), bands.count() * stride_, 0.0F);
}

void BandTotals::measure(size_t band, const PixelBlock& block, Lines<const float> from, float* to) {
  auto& [first, end] = rows_[band];
  if (end == 0) first = block.row;
  if (block.channel == 0) end = block.row + block.rows;
  measure_block(block, from, lines_of(to, block), block.row - first, of(band));
}

void BandTotals::gate(size_t band, const PixelBlock& block, const Gate& gate,
                      Lines<const float> from, float* to) {
  gate_block(block, gate, from, lines_of(to, block), of(band));
}

void BandTotals::join_moments(float* moments) const {
  std::vector<double> shares;
  const auto all = static_cast<double>(rows_.back().second);
  for (const auto& [first, end] : rows_) shares.push_back(static_cast<double>(end - first) / all);
  for (size_t channel = 0; channel < channels_; ++channel) {
    double mean = 0, between = 0, within = 0;
    for (size_t band = 0; band < shares.size(); ++band) mean += shares[band] * of(band)[channel];
    for (size_t band = 0; band < shares.size(); ++band) {
      const double gap = of(band)[channel] - mean;
      between += shares[band] * gap * gap;
      within += of(band)[channels_ + channel];
    }
    moments[channel] = static_cast<float>(mean);
    moments[channels_ + channel] = static_cast<float>(between + within / all);
  }
}

void BandTotals::join_sums(float* sums) const {
  const size_t width = 2 * channels_;
  for (size_t band = 0; band < rows_.size(); ++band) {
    map_block({0, 1, 0, width, width}, {.addend = band == 0 ? nullptr : sums}, {of(band)}, {sums});
  }
}

}  // namespace hansa::kernels
