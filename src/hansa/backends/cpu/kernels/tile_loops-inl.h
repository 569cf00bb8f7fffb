// The loops of the tile kernels, on the instructions that `Unit` gives. A source includes this
// where its instruction set is switched on, within a namespace of its own. Tests give it a model of
// instructions that their CPU lacks.

/// For a `Unit` with `kRows`, `kLanes`, a `Vector`, and `zero`, `load`, `splat`, `add_product` and
/// `store`. A tile is two vectors wide.
template <typename Unit>
void vector_tile(const float* a, const float* b, size_t words, float* out, size_t stride) {
  constexpr size_t kRows = Unit::kRows, kWidth = Unit::kLanes;
  typename Unit::Vector left[kRows], right[kRows];
  HANSA_UNROLL
  for (size_t row = 0; row < kRows; ++row) left[row] = right[row] = Unit::zero();
  for (size_t word = 0; word < words; word += 4) {
    const float* four = a + word / kWordGroup * kRows * kWordGroup + word % kWordGroup;
    HANSA_UNROLL
    for (size_t step = 0; step < 4; ++step, b += 2 * kWidth) {
      const auto first = Unit::load(b), second = Unit::load(b + kWidth);
      HANSA_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        const auto factor = Unit::splat(four + row * kWordGroup + step);
        left[row] = Unit::add_product(left[row], factor, first);
        right[row] = Unit::add_product(right[row], factor, second);
      }
    }
  }
  HANSA_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    Unit::store(left[row], out + row * stride);
    Unit::store(right[row], out + row * stride + kWidth);
  }
}

template <typename Unit>
constexpr TileKernel vector_kernel(size_t terms_per_word) {
  return {Unit::kRows, 2 * Unit::kLanes, terms_per_word, 4, vector_tile<Unit>};
}

/// For a `Unit` with eight registers of 16 x 16 words, and `zero`, `load`, `add_product` and
/// `store` on their numbers. Strides count bytes. A tile is 2 x 2 registers.
template <typename Unit>
void matrix_tile(const float* a, const float* b, size_t words, float* out, size_t stride) {
  constexpr size_t kSide = kWordGroup, kLine = kSide * sizeof(float);
  Unit::template zero<0>();
  Unit::template zero<1>();
  Unit::template zero<2>();
  Unit::template zero<3>();
  for (size_t word = 0; word < words; word += kSide) {
    Unit::template load<4>(a + 2 * kSide * word, kLine);
    Unit::template load<6>(b + 2 * kSide * word, 2 * kLine);
    Unit::template add_product<0, 4, 6>();
    Unit::template load<7>(b + 2 * kSide * word + kSide, 2 * kLine);
    Unit::template add_product<1, 4, 7>();
    Unit::template load<5>(a + 2 * kSide * word + kSide * kSide, kLine);
    Unit::template add_product<2, 5, 6>();
    Unit::template add_product<3, 5, 7>();
  }
  Unit::template store<0>(out, stride * sizeof(float));
  Unit::template store<1>(out + kSide, stride * sizeof(float));
  Unit::template store<2>(out + kSide * stride, stride * sizeof(float));
  Unit::template store<3>(out + kSide * stride + kSide, stride * sizeof(float));
}

template <typename Unit>
constexpr TileKernel matrix_kernel() {
  return {2 * kWordGroup,    2 * kWordGroup, 2,          kWordGroup,
          matrix_tile<Unit>, Unit::enter,    Unit::leave};
}
