// Internal. Fits an experiment's layers to its data.
#pragma once

#include "hansa/data/federation.h"
#include "hansa/learning/sequential.h"
#include "hansa/program/experiment.h"

namespace hansa::program {

/// Throws a `ValueError` that names the line of a layer that does not fit, or the file and the
/// position of a label for which the model has no class.
learning::Model make_classifier(const ModelSettings& settings, const data::Federation& data);

}  // namespace hansa::program
