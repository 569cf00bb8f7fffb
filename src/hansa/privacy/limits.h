// The ranges of privacy settings. docs/limits.md lists them for users.
#pragma once

namespace hansa::limits {

/// Below it, the squares in a float32 norm could vanish, and an update pass for shorter than it is.
inline constexpr double kLeastClipNorm = 1e-12;
/// With these two, the noise fits a float32.
inline constexpr double kClipNorm = 1e30;
inline constexpr double kNoiseMultiplier = 1e6;

}  // namespace hansa::limits
