"""`hansa.algorithm`: an algorithm as one function for a round."""

from hansa.learning._algorithm.definition import Algorithm, algorithm
from hansa.learning._algorithm.weights import Weights

__all__ = ["Algorithm", "Weights", "algorithm"]
