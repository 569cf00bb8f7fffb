"""The models that the learning algorithms train: Keras's, your own, or Hansa's built-in ones."""

from hansa.learning.models._functional import FunctionalModel, model_from_functional
from hansa.learning.models._keras import from_keras_model, functional_model_from_keras
from hansa.learning.models._reconstruction import ReconstructionDatasetSplitFn, ReconstructionModel
from hansa.learning.models._sequential import SequentialModel, sequential_model
from hansa.learning.models._variable import BatchOutput, VariableModel
from hansa.learning.models._weights import ModelWeights, weights_type_from_model

__all__ = [
    "BatchOutput",
    "FunctionalModel",
    "ModelWeights",
    "ReconstructionDatasetSplitFn",
    "ReconstructionModel",
    "SequentialModel",
    "VariableModel",
    "from_keras_model",
    "functional_model_from_keras",
    "model_from_functional",
    "sequential_model",
    "weights_type_from_model",
]
