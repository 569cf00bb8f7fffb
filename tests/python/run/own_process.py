"""An algorithm as a user writes one: each client sends a moving mean of its own updates."""

import collections

import numpy as np

import hansa
from hansa.learning import ClientWeighting, algorithms, optimizers, templates


def each(function, *trees):
    return collections.OrderedDict((name, function(*(t[name] for t in trees))) for name in trees[0])


def smoothed(model, aggregator, lr=0.1, keeps_state=True, leaks=False):
    sgd = optimizers.build_sgdm(lr)
    plain = algorithms.build_unweighted_fed_avg(model, sgd)
    work = templates.build_model_delta_client_work(model, sgd, ClientWeighting.UNIFORM)
    update_type = work.next.type_signature.result.result.member.update
    mean = aggregator.create(update_type)

    @hansa.local_computation
    def blend(update, memory):
        return each(lambda new, old: 0.5 * new + 0.5 * old, update, memory)

    @hansa.local_computation
    def descend(weights, update):
        return weights._replace(trainable=each(np.subtract, weights.trainable, update))

    @hansa.federated_computation
    def initialize():
        weights = hansa.federated_map(plain.get_model_weights, plain.initialize())
        return hansa.federated_zip({"weights": weights, "mean": mean.initialize()})

    def step(state, data, memory):
        done = work.next(work.initialize(), hansa.federated_broadcast(state["weights"]), data)
        sent = done.result.update
        if keeps_state:
            sent = hansa.federated_map(blend, (sent, memory))
        total = mean.next(state["mean"], sent)
        weights = hansa.federated_map(descend, (state["weights"], total.result))
        if leaks:
            exact = hansa.federated_mean(sent)
            weights = hansa.federated_map(descend, (weights, exact))
        state = hansa.federated_zip({"weights": weights, "mean": total.state})
        if keeps_state:
            return templates.OutputWithClientState(state, done.measurements, sent)
        return templates.LearningProcessOutput(state, done.measurements)

    state_type = initialize.type_signature.result
    types = state_type, work.next.type_signature.parameter[2]
    zeros = None
    if keeps_state:
        next_fn = hansa.federated_computation(step, *types, hansa.type_at_clients(update_type))
        fields = hansa.structure.to_elements(update_type)
        zeros = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in fields}
    else:
        next_fn = hansa.federated_computation(lambda state, data: step(state, data, None), *types)
    weights_type = state_type.member["weights"]
    return templates.LearningProcess(
        initialize,
        next_fn,
        hansa.federated_computation(lambda state: state["weights"], state_type.member),
        hansa.federated_computation(
            lambda state, weights: {"weights": weights, "mean": state["mean"]},
            state_type.member,
            weights_type,
        ),
        initial_client_state=zeros,
    )
