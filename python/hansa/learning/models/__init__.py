"""The models that the learning algorithms train: Keras's, PyTorch's, JAX's, your own or Hansa's."""

from hansa.learning.models._conversions import model_from_functional, weights_type_from_model
from hansa.learning.models._file import save_model_file
from hansa.learning.models._functional import FunctionalModel
from hansa.learning.models._jax import JaxModel, from_jax
from hansa.learning.models._keras import from_keras_model, functional_model_from_keras
from hansa.learning.models._reconstruction import ReconstructionDatasetSplitFn, ReconstructionModel
from hansa.learning.models._sequential import SequentialModel, sequential_model
from hansa.learning.models._torch import TorchModel, from_torch_module
from hansa.learning.models._variable import BatchOutput, VariableModel
from hansa.learning.models._weights import ModelWeights

__all__ = [
    "BatchOutput",
    "FunctionalModel",
    "JaxModel",
    "ModelWeights",
    "ReconstructionDatasetSplitFn",
    "ReconstructionModel",
    "SequentialModel",
    "TorchModel",
    "VariableModel",
    "from_jax",
    "from_keras_model",
    "from_torch_module",
    "functional_model_from_keras",
    "model_from_functional",
    "save_model_file",
    "sequential_model",
    "weights_type_from_model",
]
