"""Federated averaging of a convolutional network that is written in PyTorch."""

import example_data
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import hansa
from hansa.learning import algorithms, models, optimizers

BATCH_SIZE = 20


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 5, padding=2),
            nn.GroupNorm(4, 16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(32 * 7 * 7, example_data.CLASSES)

    def forward(self, x):
        x = self.features(x)
        return self.head(self.dropout(x.view(x.size(0), -1)))


def accuracy(logits, labels):
    return (logits.argmax(dim=1) == labels).float().mean()


def as_dataset(images):
    pixels, labels = torch.from_numpy(images.pixels), torch.from_numpy(images.labels)
    return TensorDataset(pixels.unsqueeze(1), labels.long())


def main():
    options = example_data.parser(__doc__).parse_args()
    population, rounds = (5, 3) if options.short else (100, 20)
    torch.manual_seed(0)
    hansa.backends.native.set_execution_context(seed=0)
    train, test = example_data.load(options)
    clients = [as_dataset(share) for share in example_data.split_at_random(train, population)]
    test = as_dataset(test)

    network = Network()
    batch = next(iter(DataLoader(clients[0], BATCH_SIZE)))
    model = models.from_torch_module(network, batch, nn.CrossEntropyLoss(), [accuracy])
    process = algorithms.build_weighted_fed_avg(model, optimizers.build_sgdm(0.05))
    state = process.initialize()
    for number in range(1, rounds + 1):
        cohort = [clients[index] for index in torch.randperm(population)[:10]]
        state, metrics = process.next(state, cohort)
        print(f"round {number}: training loss {metrics['client_work']['train']['loss']:.3f}")

    weights = process.get_model_weights(state)
    on_hansa = algorithms.build_evaluation(model)(weights, [test])["accuracy"]
    weights.assign_weights_to(network)
    network.eval()
    with torch.no_grad():
        in_torch = torch.stack([accuracy(network(x), y) for x, y in DataLoader(test, 100)]).mean()
    print(f"test accuracy: {on_hansa:.4f} on Hansa, {in_torch:.4f} in PyTorch")
    assert in_torch > 0.8


if __name__ == "__main__":
    main()
