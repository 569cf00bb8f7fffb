import asyncio
import collections

import numpy as np
import pytest

import hansa as tff

simulation = tff.simulation


class Adder:
    def initialize(self):
        return 0

    def next(self, state, data):
        if data is None:
            raise KeyboardInterrupt
        return state + data, {"added": data}


def test_the_loop_evaluates_saves_and_resumes(tmp_path):
    def train(select):
        memory = tff.program.MemoryReleaseManager()
        state = simulation.run_training_process(
            Adder(),
            select,
            total_rounds=5,
            evaluation_fn=lambda state, data: {"seen": (state, data)},
            evaluation_selection_fn=lambda round_num: -round_num,
            rounds_per_evaluation=2,
            program_state_manager=tff.program.FileProgramStateManager(tmp_path / "state"),
            rounds_per_saving_program_state=2,
            metrics_managers=iter([memory, tff.program.CSVFileReleaseManager(tmp_path / "m.csv")]),
        )
        return state, memory.values()

    with pytest.raises(KeyboardInterrupt):
        train(lambda round_num: round_num if round_num < 4 else None)
    state, metrics = train(lambda round_num: round_num)
    assert (state, list(metrics)) == (15, [3, 4, 5])
    assert list(metrics[4]) == [
        "added",
        "training_time_in_seconds",
        "round_number",
        "evaluation/seen",
        "evaluation/evaluation_time_in_seconds",
    ]
    assert metrics[4]["evaluation/seen"] == (10, -4)
    assert [row[0] for row in (tmp_path / "m.csv").read_text().split()] == list("k012345")


def test_the_loop_runs_inside_an_event_loop():
    memory = tff.program.MemoryReleaseManager()

    async def cell():
        return simulation.run_training_process(Adder(), int, 2, metrics_managers=[memory])

    assert (asyncio.run(cell()), list(memory.values())) == (3, [1, 2])


def test_a_seeded_sampler_draws_what_tff_does():
    def draws(replace):
        sample = simulation.build_uniform_sampling_fn("abcdefghij", replace, random_seed=7)
        return ["".join(sample(round_num, 3)) for round_num in (0, 1, 2, 1000)]

    assert draws(replace=False) == ["fad", "dge", "efd", "ceh"]
    assert draws(replace=True) == ["gee", "fch", "jig", "ddi"]
    unseeded = simulation.build_uniform_sampling_fn(range(1000))
    assert unseeded(1, 20) != unseeded(1, 20)
    with pytest.raises(ValueError, match="cannot draw 1001"):
        unseeded(1, 1001)
    assert sorted(unseeded(1, 1000)) == list(range(1000))
    assert set(simulation.build_uniform_sampling_fn("ab", replace=True)(1, 100)) == {"a", "b"}


DATASET = tff.SequenceType(np.int32)
COHORT = tff.type_at_clients(DATASET)
SERVER = tff.type_at_server(np.int32)


@tff.federated_computation(collections.OrderedDict(unused=np.bool_, rows=DATASET))
def make_dataset(source):
    return source.rows


def test_a_process_takes_what_makes_its_datasets():
    @tff.federated_computation(SERVER, [("inner", COHORT)])
    def next_fn(state, nested):
        add_up = tff.federated_computation(lambda rows: tff.sequence_sum(rows), DATASET)
        return tff.federated_sum(tff.federated_map(add_up, nested.inner))

    initialize = tff.federated_computation(lambda: tff.federated_value(0, tff.SERVER))
    process = simulation.compose_dataset_computation_with_iterative_process(
        make_dataset, tff.templates.IterativeProcess(initialize, next_fn)
    )
    assert str(process.next.type_signature.parameter) == (
        "<state=int32@SERVER,nested=<inner={<unused=bool,rows=int32*>}@CLIENTS>>"
    )
    assert process.next(0, {"inner": [(True, [1, 2]), (False, [4])]}) == 7


@pytest.mark.parametrize(
    ("parameter", "error"),
    [
        ([SERVER], simulation.SequenceTypeNotFoundError),
        (
            [tff.type_at_clients(tff.SequenceType(np.int64))],
            simulation.SequenceTypeNotAssignableError,
        ),
        ([COHORT, COHORT], TypeError),
    ],
)
def test_there_must_be_one_dataset_that_fits(parameter, error):
    body = tff.federated_computation(lambda x: x, tff.StructType(parameter))
    with pytest.raises(error):
        simulation.compose_dataset_computation_with_computation(make_dataset, body)


def test_a_composed_learning_process_keeps_its_clients_first_state():
    learning = tff.learning
    batch = {"x": (np.float32, [None, 1]), "y": (np.float32, [None, 1])}
    model = learning.models.sequential_model(
        [learning.layers.dense(1)], batch, "mean_squared_error"
    )
    process = learning.algorithms.build_scaffold(model, 2, learning.optimizers.build_sgdm(0.1))
    same = tff.federated_computation(lambda batches: batches, tff.SequenceType(batch))
    composed = simulation.compose_dataset_computation_with_learning_process(same, process)
    store = simulation.ClientStateStore(composed.initial_client_state)
    store.run(composed.next, composed.initialize(), [[{"x": [[1.0]], "y": [[2.0]]}]], ids=["ann"])
    assert store.client_ids == ["ann"]
