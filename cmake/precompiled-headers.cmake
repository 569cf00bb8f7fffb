# Parsing the standard library is a third of a source's compile time, so it is done once per target.
# clang-tidy reads sources without it, and so finds a missing include.

function(hansa_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric>
    <optional> <ranges> <set> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h> ${ARGN})
  # Lets ccache see which precompiled header a source used.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endfunction()
