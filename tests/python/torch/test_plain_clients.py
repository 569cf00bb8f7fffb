"""A PyTorch loop of one's own, in the workers of a process that has used PyTorch's threads."""

import numpy as np
import torch

import hansa


def network():
    layers = [torch.nn.Linear(4, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout(0.2)]
    return torch.nn.Sequential(*layers, torch.nn.Linear(6, 2))


class Client:
    def __init__(self, number):
        self.model = network()
        self.x = 0.01 * torch.randn(16, 4, generator=torch.Generator().manual_seed(number))

    def get_parameters(self, config):
        return [tensor.numpy() for tensor in self.model.state_dict().values()]

    def fit(self, parameters, config):
        threads = torch.get_num_threads()
        # In a careless fork, this would wait for the parent's threads.
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp().sum()
        torch.set_num_threads(threads)
        pairs = zip(self.model.state_dict(), map(torch.tensor, parameters), strict=True)
        self.model.load_state_dict(dict(pairs))
        for x in self.x[torch.randperm(16)].split(8):
            self.model.zero_grad()
            torch.nn.functional.cross_entropy(self.model(x), (x[:, 0] > 0).long()).backward()
            for parameter in self.model.parameters():
                parameter.data -= 0.1 * parameter.grad
        return self.get_parameters({}), 16, {"threads": threads}


def test_workers_repeat_their_bytes_and_adam_leaves_batch_norms_statistics_alone(tmp_path):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.ones(1 << 20).exp().sum()
    torch.set_num_threads(before)
    run = {"rounds": 4, "train": {"server_optimizer": {"kind": "adam", "learning_rate": 0.5}}}
    one, three = (
        hansa.train(run, clients=Client, population=3, threads=count, out=tmp_path / str(count))
        for count in (1, 3)
    )
    np.testing.assert_equal(one.model_weights, three.model_weights)
    assert set(three.metrics["train_threads"]) == {1}
    state = dict(zip(network().state_dict(), one.model_weights, strict=True))
    assert state["1.num_batches_tracked"] == 8
    np.testing.assert_allclose(state["1.running_var"], 0.9**8, atol=1e-3)
