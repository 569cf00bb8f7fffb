// Internal. What a private run may show of a round, and the rows that keep the rest.
#pragma once

#include <string>
#include <string_view>

#include "hansa/run/data_survey.h"
#include "hansa/run/round_result.h"

namespace hansa::program {

/// The round's number, the metrics that are marked `is_public`, and whether the server refused the
/// noised update.
RoundResult public_part(const RoundResult& result);

inline constexpr std::string_view kDiagnosticsHeader = "round,split,client,metric,value\n";
/// All that `public_part` leaves out, with a figure in each row.
std::string diagnostics_rows(const RoundResult& result);
/// As round 0.
std::string diagnostics_rows(const LabelSurvey& survey);

}  // namespace hansa::program
