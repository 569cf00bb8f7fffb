"""Federated averaging of a small network, written with NumPy's functions and no TensorFlow."""

import argparse

import numpy as np

import hansa
from hansa import arrays

FEATURES, HIDDEN, CLASSES = 2, 32, 3
LEARNING_RATE = 0.5

MODEL = {
    "hidden": {"kernel": (np.float32, [FEATURES, HIDDEN]), "bias": (np.float32, [HIDDEN])},
    "output": {"kernel": (np.float32, [HIDDEN, CLASSES]), "bias": (np.float32, [CLASSES])},
}
BATCHES = hansa.SequenceType({"x": (np.float32, [None, FEATURES]), "y": (np.int32, [None])})


@hansa.local_computation
def first_model():
    def layer(inputs, outputs):
        kernel = arrays.random_normal((inputs, outputs)) / np.sqrt(inputs)
        return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}

    return {"hidden": layer(FEATURES, HIDDEN), "output": layer(HIDDEN, CLASSES)}


def loss_and_hits(model, batch):
    hidden = np.tanh(batch["x"] @ model["hidden"]["kernel"] + model["hidden"]["bias"])
    logits = hidden @ model["output"]["kernel"] + model["output"]["bias"]
    loss = arrays.softmax_cross_entropy(logits, batch["y"]).mean()
    return loss, np.sum(logits.argmax(axis=1) == batch["y"])


@hansa.local_computation(MODEL, BATCHES)
def train_client(model, batches):
    def step(state, batch):
        model, hits, examples = state
        gradient, new_hits = hansa.grad(loss_and_hits, has_aux=True)(model, batch)
        model = hansa.structure.map_structure(lambda w, g: w - LEARNING_RATE * g, model, gradient)
        return model, hits + new_hits, examples + batch["y"].shape[0]

    model, hits, examples = arrays.reduce(step, batches, (model, 0.0, 0.0))
    return {"model": model, "accuracy": hits / examples, "examples": examples}


@hansa.federated_computation(hansa.type_at_server(MODEL), hansa.type_at_clients(BATCHES))
def train_round(model, data):
    trained = hansa.federated_map(train_client, (hansa.federated_broadcast(model), data))
    return hansa.federated_mean((trained.model, trained.accuracy), weight=trained.examples)


def client_batches(random):
    """Points on three rings, in proportions of the client's own. They are made as they are read."""
    proportions = random.dirichlet([2.0] * CLASSES)
    for _ in range(5):
        y = random.choice(CLASSES, size=20, p=proportions).astype(np.int32)
        angle, radius = random.uniform(0, 2 * np.pi, 20), y + random.normal(0.5, 0.15, 20)
        x = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
        yield {"x": x.astype(np.float32), "y": y}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="run fewer rounds")
    rounds = 60 if parser.parse_args().short else 300

    hansa.backends.native.set_execution_context(seed=0, engine="native")
    print(train_round.type_signature)
    model = first_model()
    for number in range(1, rounds + 1):
        cohort = [client_batches(np.random.default_rng([number, client])) for client in range(10)]
        model, accuracy = train_round(model, cohort)
        if number % 20 == 0:
            print(f"round {number}: training accuracy {accuracy:.3f}")
    assert accuracy > 0.9


if __name__ == "__main__":
    main()
