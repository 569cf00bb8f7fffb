// Runs and sweeps, for people to read: what `hansa report` writes.
#pragma once

#include <string>
#include <vector>

#include "hansa/report/results.h"

namespace hansa::report {

/// One HTML page that loads nothing else. Its size does not grow with the rounds or the clients.
std::string html_report(const std::vector<Group>& groups);

/// A line for each group, with the mean and the standard deviation of its main final metrics.
std::string text_summary(const std::vector<Group>& groups);

}  // namespace hansa::report
