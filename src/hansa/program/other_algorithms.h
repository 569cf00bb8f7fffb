// Internal. The values of `train.algorithm` that have a file of their own.
#pragma once

#include "hansa/program/algorithm.h"

namespace hansa::program {

// Each reads its own keys of the table `train`.

AlgorithmMaker read_fed_buff(const Setting& train);
AlgorithmMaker read_fed_recon(const Setting& train);
AlgorithmMaker read_kmeans(const Setting& train);

}  // namespace hansa::program
