// Internal. The algorithms whose round is one call of a learning process on one cohort.
#pragma once

#include "hansa/program/algorithm.h"

namespace hansa::program {

// Each reads its own keys of the table `train`.

AlgorithmMaker read_fed_avg(const Setting& train);
AlgorithmMaker read_fed_prox(const Setting& train);
AlgorithmMaker read_fed_sgd(const Setting& train);
AlgorithmMaker read_mime_lite(const Setting& train);
AlgorithmMaker read_scaffold(const Setting& train);
/// Trains nothing: a round evaluates the model on its cohort's training examples.
AlgorithmMaker read_fed_eval(const Setting& train);

}  // namespace hansa::program
