"""What a converted model knows besides its steps holds wherever the model goes."""

import numpy as np
import pytest
import torch
from torch import nn

import hansa
from hansa.learning import algorithms, metrics, models, optimizers, templates

X = np.random.default_rng(0).random((60, 3), np.float32)
Y = np.arange(60) % 3


class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = nn.Linear(3, 3, bias=False), nn.Linear(3, 3)

    def forward(self, x):
        with torch.no_grad():
            x = self.backbone(x)
        return self.head(x)


class Peak(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("peak", torch.ones(()))

    def forward(self, x):
        if self.training:
            self.peak.copy_(torch.maximum(self.peak, x.max()))
        return super().forward(x)


def convert(module, *more, **options):
    return models.from_torch_module(module, (X, Y), nn.CrossEntropyLoss(**options), *more)


def run_from_file(model, folder, **tables):
    models.save_model_file(model, folder / "m.hansa")
    np.savez(folder / "d.npz", x_train=X, y_train=Y, x_test=X, y_test=Y)
    partition = {"kind": "iid", "clients": 3}
    data = {"format": "npz", "path": str(folder / "d.npz"), "partition": partition}
    experiment = {"rounds": 1, "data": data, "model": {"path": str(folder / "m.hansa")}, **tables}
    return hansa.train(experiment, out=folder / "out", threads=1, verbose=False)


def test_a_file_holds_a_weight_without_a_gradient_still(tmp_path):
    module, decay = Probe(), {"kind": "adamw", "learning_rate": 0.1, "weight_decay": 0.5}
    train = {"client_optimizer": decay, "server_optimizer": decay}
    weights = run_from_file(convert(module), tmp_path, train=train).weights
    (backbone,) = (weights[name] for name in weights if name.startswith("backbone"))
    assert sorted(backbone.flat) == sorted(module.backbone.weight.detach().numpy().flat)
    assert (weights["head.bias"] != module.head.bias.detach().numpy()).all()


def test_a_composed_process_holds_it_still():
    model, decay = convert(Probe()), optimizers.build_adamw(0.1, weight_decay=0.5)
    plain = algorithms.build_weighted_fed_avg(model, decay)
    first = plain.get_model_weights(plain.initialize())
    spec = model.weights_type
    process = templates.compose_learning_process(
        hansa.arrays.local_computation(lambda: first),
        templates.build_broadcast_process(spec),
        templates.build_model_delta_client_work(
            model, decay, hansa.learning.ClientWeighting.UNIFORM
        ),
        hansa.aggregators.MeanFactory().create(spec.trainable, hansa.TensorType(np.float32)),
        templates.build_apply_optimizer_finalizer(decay, spec),
    )
    last = process.get_model_weights(process.next(process.initialize(), [[(X, Y)]]).state)
    same = map(np.array_equal, first.trainable.values(), last.trainable.values())
    assert list(same) == [True, False, False]


def test_a_files_metrics_leave_out_the_ignored_label(tmp_path):
    module = nn.Linear(3, 3)
    with torch.no_grad():
        module.weight.copy_(torch.eye(3))
        module.bias.zero_()
    model = convert(module, {"own": metrics.precision}, ignore_index=0)
    tables = {"train": {"algorithm": "fed_eval"}, "evaluate": {"metrics": ["precision"]}}
    columns = run_from_file(model, tmp_path, **tables).metrics
    labels, predicted = Y[Y != 0], X.argmax(1)[Y != 0]
    wanted = np.mean([(labels[predicted == kind] == kind).mean() for kind in range(3)])
    assert columns["test_precision"][0] == columns["test_own"][0] == pytest.approx(wanted)


def test_a_buffer_that_one_client_changes_moves_beside_clipping():
    process = algorithms.build_weighted_fed_avg(
        convert(Peak()),
        optimizers.build_sgdm(0.1),
        model_aggregator=hansa.learning.robust_aggregator(),
    )
    cohort = [[(X, Y)]] * 3 + [[(np.full_like(X, 9), Y)]]
    weights = process.get_model_weights(process.next(process.initialize(), cohort).state)
    assert weights.non_trainable["peak"] == pytest.approx(3)
