// Internal. The identity of an experiment, from its settings and all that it reads.
#pragma once

#include "hansa/data/federation.h"
#include "hansa/program/experiment.h"
#include "hansa/run/identity.h"

namespace hansa::program {

/// As version 1 of run.json has it: the data by a sample, and the initial weights by their path. It
/// leaves out `rounds`, the keys that only say what to save, and the paths of the data.
Identity identify_quickly(const Experiment& experiment, const Setting& resolved,
                          const data::Federation& data);
/// With the content of all that the run reads. If the initial weights are gone, they are taken to
/// be those of `earlier`, whose checkpoints have no need of them.
Identity identify(const Experiment& experiment, const Setting& resolved,
                  const data::Federation& data, const Identity& earlier);

/// Their entries in an identity.
std::string identify_training_data(const data::Federation& data);
std::string identify_model_file(const ModelFile& file);

}  // namespace hansa::program
