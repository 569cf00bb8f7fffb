// Internal. Layers, from their tables in an experiment file.
#pragma once

#include "hansa/learning/layers.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

learning::LayerPtr read_layer(const Setting& table);

}  // namespace hansa::program
