"""NumPy clients with a loop of their own."""

import pathlib
import random

import numpy as np

RUN = {"rounds": 3, "train": {"clients_per_round": 4}}


class Line:
    """Fits a line to as many points as its number says, in a random order."""

    def __init__(self, number):
        self.number = number
        self.x = np.random.default_rng(number).normal(size=(5 + number, 2)).astype(np.float32)
        self.y = self.x @ np.float32([2, -1]) + 1

    def get_parameters(self, config):
        return [np.random.normal(size=2).astype(np.float32), np.zeros((), np.float32)]

    def fit(self, parameters, config):
        w, b = parameters
        for row in random.sample(range(len(self.x)), len(self.x)):
            error = self.x[row] @ w + b - self.y[row] + np.float32(np.random.normal() * 0.01)
            w -= config.get("lr", 0.1) * error * self.x[row]
            b -= config.get("lr", 0.1) * error
        return [w, b], len(self.x), {"loss": self.evaluate([w, b], config)[0]}

    def evaluate(self, parameters, config):
        w, b = parameters
        return float(np.mean((self.x @ w + b - self.y) ** 2)), len(self.x), {"id": self.number}


class Shift:
    """Adds its number to every parameter, and has that many examples, plus one."""

    def __init__(self, number):
        self.number = number

    def get_parameters(self, config):
        return [np.zeros(3, np.float32)]

    def fit(self, parameters, config):
        moved = [(array + self.number).astype(array.dtype) for array in parameters]
        return moved, self.number + 1, {}


class Wrapper:
    """As what Flower's `to_client` gives, whose methods take Flower's messages."""

    def __init__(self, client):
        self.numpy_client = client


class NumPyClient:
    """Stands for Flower's base class, whose methods are not to be called."""

    __module__ = "flwr.client"

    def fit(self, *arguments):
        raise AssertionError("a method of the base class was called")

    fit.__module__ = __module__
    get_parameters = evaluate = fit

    def to_client(self):
        return Wrapper(self)


def with_fit(fit, base=Shift):
    """`fit` takes the client, and then the usual two."""
    return type("Client", (base,), {"fit": fit})


def is_running(pid):
    stat = pathlib.Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
