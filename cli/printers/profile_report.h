// What `hansa train --profile` shows of a `Profile`.
#pragma once

#include <string>

#include "hansa/base/profile.h"

namespace hansa::cli {

/// Tables of the time in each stage and in the costliest ops, and the share of training in which
/// no client ran.
std::string describe_profile(const Profile& profile);

/// JSON in Chrome's trace event format, which Perfetto and chrome://tracing open.
std::string chrome_trace(const Profile& profile);

}  // namespace hansa::cli
