import asyncio
import collections
import csv
import dataclasses
import datetime
import logging
import pathlib
import random
import time

import numpy as np
import pytest

import hansa as tff
from hansa import _context, _execution

program = tff.program
run = asyncio.run
Pair = collections.namedtuple("Pair", "b a")


@dataclasses.dataclass
class Box:
    content: object


class Reference(program.MaterializableValueReference):
    type_signature = tff.TensorType(np.int32)

    async def get_value(self):
        return 7


def released(make, values):
    memory = program.MemoryReleaseManager()
    manager = make(memory)
    for key, value in enumerate(values):
        run(manager.release(value, key=key))
    return dict(memory.values())


def test_a_state_comes_back_with_its_containers_and_types(tmp_path):
    def state(number, ids):
        return {
            "plain": [number, 2**70, float("inf"), "é", b"\xff\0", None, True],
            "arrays": Pair(np.full((2, 0), number, np.float16), np.array(["a", "é"])),
            3: Box(tff.structure.Struct([("x", np.float32(number)), (None, np.array(number))])),
            "iterator": program.ClientIdDataSource(ids).iterator(),
        }

    manager = program.FileProgramStateManager(tmp_path / "new")
    assert run(manager.load_latest(0)) == (None, 0)
    saved = state(5, ["007", "O'Brien"])
    run(manager.save(saved, 4))
    loaded, version = run(manager.load_latest(state(0, ["x"])))
    assert version == 4
    assert loaded.pop("iterator") == saved.pop("iterator")
    assert repr(loaded) == repr(saved)


def test_reads_the_first_version_of_the_state_format():
    manager = program.FileProgramStateManager(pathlib.Path(__file__).parents[1] / "samples")
    state = run(manager.load(1, {"weights": 0, "round": 0}))
    assert (state["weights"].tolist(), state["round"]) == ([1.0, -2.0], 1)


def test_a_state_manager_refuses_what_it_cannot_do(tmp_path):
    manager = program.FileProgramStateManager(tmp_path)
    run(manager.save({"a": Reference()}, 1))
    assert run(manager.load(1, {"a": 0})) == {"a": 7}
    with pytest.raises(program.ProgramStateExistsError):
        run(manager.save({"a": 2}, 1))
    with pytest.raises(program.ProgramStateNotFoundError):
        run(manager.load(2, {"a": 0}))
    with pytest.raises(TypeError, match=r'only the structure has a leaf at \["b"\]'):
        run(manager.load(1, {"a": 0, "b": 0}))
    with pytest.raises(TypeError, match="cannot save a/0, a set"):
        run(manager.save({"a": [set()]}, 2))
    with pytest.raises(TypeError):
        run(manager.save(np.array([set()]), 2))
    with pytest.raises(ValueError, match="local path"):
        program.FileProgramStateManager("gs://bucket/state")
    (tmp_path / "program_state_notes").touch()
    run(manager.remove_all())
    assert [file.name for file in tmp_path.iterdir()] == ["program_state_notes"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [1, 7, 8, 9, 10]),
        ({"keep_total": 0}, list(range(1, 11))),
        ({"keep_total": 1}, [1, 10]),
        ({"keep_total": 3, "keep_first": False}, [8, 9, 10]),
        ({"keep_total": 2, "keep_first": False, "keep_every_k": 4}, [8, 10]),
    ],
)
def test_old_versions_are_removed(tmp_path, options, kept):
    manager = program.FileProgramStateManager(tmp_path, **options)
    for version in range(1, 11):
        run(manager.save(version, version))
    assert run(manager.get_versions()) == kept


def test_a_damaged_state_falls_back_to_the_one_before(tmp_path):
    manager = program.FileProgramStateManager(tmp_path)
    for version in (1, 2):
        run(manager.save(version * 10, version))
    newest = tmp_path / "program_state_2"
    newest.write_bytes(newest.read_bytes().replace(b"20", b"21"))
    with pytest.warns(UserWarning, match="falling back to version 1"):
        assert run(manager.load_latest(0)) == (10, 1)
    (tmp_path / "program_state_1").write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        run(manager.load_latest(0))
    run(manager.save(20, 2))


@pytest.mark.parametrize("mode", program.CSVSaveMode)
def test_csv_gains_columns_and_has_each_key_once(tmp_path, mode):
    file = tmp_path / "new" / "metrics.csv"
    manager = program.CSVFileReleaseManager(file, mode, "round")
    run(manager.release({"id": "007", "a": [np.float32(0.5), None]}, key=1))
    run(manager.release({"id": '=1+"\n1', "=x": Box(np.arange(2))}, key=2))
    run(manager.release({"id": "lost"}, key=3))
    with file.open("a") as torn:
        torn.write("4,0.")
    manager = program.CSVFileReleaseManager(file, mode, "round")
    run(manager.release({"=x": Box(Reference()), "round": 3}, key=3))
    with file.open(newline="") as lines:
        assert list(csv.reader(lines)) == [
            ["round", "a/0", "a/1", "id", "'=x/content"],
            ["1", "0.5", "", "007", ""],
            ["2", "", "", "'=1+\"\n1", "[0, 1]"],
            ["3", "", "", "", "7"],
        ]
    assert '"007"' in file.read_text()
    with pytest.raises(program.CSVKeyFieldnameNotFoundError):
        program.CSVFileReleaseManager(file)
    with pytest.raises(TypeError, match="key must be an integer"):
        run(manager.release(1, key="a"))


def test_tensorboard_reads_the_events(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    manager = program.TensorBoardReleaseManager(tmp_path)
    for key in (0, 5):
        value = {"train": {"loss": key / 2, "name": "x"}, "sizes": np.array([1, 1, 4, np.nan])}
        run(manager.release(value, key=key))
    events = EventAccumulator(str(tmp_path)).Reload()
    assert events.Tags()["scalars"] == ["train/loss"]
    assert [(e.step, e.value) for e in events.Scalars("train/loss")] == [(0, 0), (5, 2.5)]
    histogram = events.Histograms("sizes")[0].histogram_value
    assert (histogram.min, histogram.max, histogram.num, histogram.sum) == (1, 4, 3, 6)
    assert (histogram.bucket[0], histogram.bucket[-1], sum(histogram.bucket)) == (2, 1, 3)


def test_managers_that_pass_values_on(monkeypatch):
    assert list(released(lambda m: program.PeriodicReleaseManager(m, 3), range(7))) == [2, 5]
    assert list(released(lambda m: program.DelayedReleaseManager(m, 3), range(4))) == [2, 3]
    other = program.MemoryReleaseManager()
    both = released(lambda m: program.GroupingReleaseManager([m, other]), [[Reference()]])
    assert both == other.values() == {0: [7]}

    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def minutes():
        for now[0] in range(60, 400, 60):
            yield None

    period = datetime.timedelta(seconds=150)
    assert list(released(lambda m: program.PeriodicReleaseManager(m, period), minutes())) == [2, 5]
    for make in (program.PeriodicReleaseManager, program.DelayedReleaseManager):
        with pytest.raises(ValueError, match="positive"):
            make(other, 0)


def test_filtering_drops_leaves_and_what_is_left_empty():
    def make(memory):
        return program.FilteringReleaseManager(memory, lambda path: path in [("a",), ("b", "d", 1)])

    values = [{"a": 1, "b": {"c": 2, "d": [3, 4]}, "e": [5]}, {"z": 1}]
    assert released(make, values) == {0: {"a": 1, "b": {"d": [4]}}}
    with pytest.raises(program.NotFilterableError, match=r"\['b'\]"):
        released(make, [Pair(1, 2)])


def test_logging(caplog):
    with caplog.at_level(logging.INFO):
        run(program.LoggingReleaseManager().release({"loss": Reference()}, key=3))
    assert caplog.messages == ["Released for 3: {'loss': 7}"]


def test_a_source_of_ids_draws_without_replacement():
    source = program.ClientIdDataSource(list("abc"))
    assert str(source.federated_type) == "{str}@CLIENTS"
    assert sorted(source.iterator().select(3)) == list("abc")
    for k in (None, -1, 4):
        with pytest.raises(ValueError, match="k must be"):
            source.iterator().select(k)


def test_a_source_follows_pythons_seed_and_favours_no_client_in_any_place():
    iterator = program.ClientIdDataSource(list("abcd")).iterator()

    def draws():
        random.seed(1)
        return ["".join(iterator.select(2)) for _ in range(1200)]

    assert draws() == draws()
    counts = collections.Counter(draws())
    assert len(counts) == 12
    assert all(60 < count < 140 for count in counts.values())


def test_a_federated_context_gives_references():
    @tff.federated_computation(tff.type_at_server(np.int32), tff.type_at_clients(np.int32))
    def step(total, values):
        return collections.OrderedDict(pair=tff.federated_zip((total, tff.federated_sum(values))))

    async def main():
        with _context.stack.install(program.NativeFederatedContext(_execution.ExecutionContext())):
            program.check_in_federated_context()
            first = step(0, [1, 2])["pair"][1]
            assert str(first.type_signature) == "int32"
            with pytest.raises(ValueError, match="only get data at the server"):
                tff.federated_computation(lambda x: x, tff.type_at_clients(np.int32))([1])
            return await program.materialize_value(step(first, [first, 5]))

    assert run(main()) == {"pair": (3, 8)}
    with pytest.raises(ValueError, match="expected a FederatedContext"):
        program.check_in_federated_context()
