"""Examples from Python, as a run reads them."""

import collections
import stat

import numpy as np
import pytest

import hansa
from hansa import _core
from hansa.data import Federation
from hansa.data._given import data_settings

RANDOM = np.random.default_rng(0)


def tensor(dtype, *shape):
    return hansa.TensorType(dtype, [None, *shape])


TWO_INPUTS = hansa.to_type(
    collections.OrderedDict(
        x=collections.OrderedDict(ids=tensor(np.int32, 3), image=tensor(np.float32, 2, 2)),
        y=collections.OrderedDict(time=tensor(np.float32), event=tensor(np.bool_)),
        w=tensor(np.float32),
    )
)
PLAIN = hansa.to_type((tensor(np.float32, 2), tensor(np.int64)))


def examples(count):
    x = {"image": RANDOM.random((count, 2, 2)), "ids": RANDOM.integers(0, 9, (count, 3))}
    return x, (RANDOM.random(count), RANDOM.integers(0, 2, count))


def plain(count):
    return RANDOM.random((count, 2)), np.arange(count) % 3


def read(data, test=None, batch=None, **request):
    return Federation(data_settings(data, test, batch).read(**request))


def test_examples_get_the_models_structure_and_dtypes():
    x, (time, event) = examples(4)
    data = read({"b": examples(2), "a": {"x": x, "y": (time, event)}}, examples(3), TWO_INPUTS)
    assert data.train.ids == ("a", "b")
    assert str(data.train.batch_type) == (
        "<x=<ids=int32[?,3],image=float32[?,2,2]>,y=<time=float32[?],event=bool[?]>>"
    )
    np.testing.assert_array_equal(data.train["a"]["x"]["ids"], x["ids"])
    np.testing.assert_array_equal(data.train["a"]["y"]["event"], event == 1)
    np.testing.assert_array_equal(data.train["a"]["y"]["time"], time.astype(np.float32))
    assert not data.test_has_clients
    (batch,) = data.test.cohort(batch_size=0)[0]
    assert batch["x"]["image"].shape == (3, 2, 2)


@pytest.mark.parametrize("batch", [None, PLAIN])
def test_an_npz_file_gives_the_same_clients(batch, tmp_path):
    clients = [plain(3 + client % 2) for client in range(12)]
    x, y = (np.concatenate(part) for part in zip(*clients, strict=True))
    owners = np.repeat(np.arange(12), [len(own) for own, _ in clients])
    x_test, y_test = plain(300)
    np.savez(tmp_path / "a.npz", x=x, y=y, client=owners, x_test=x_test, y_test=y_test)
    stored = hansa.data.load("npz", tmp_path / "a.npz")
    given = read(clients, (x_test, y_test), batch)
    assert given.classes == stored.classes
    for ours, theirs in ((given.train, stored.train), (given.test, stored.test)):
        assert (ours.ids, ours.batch_type) == (theirs.ids, theirs.batch_type)
        np.testing.assert_equal(dict(ours), dict(theirs))


def changed(field, value):
    x, y = examples(2)
    return {**x, field: value}, y


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (changed("image", np.zeros((2, 3, 3))), r'"b": x.image .* \[3,3\] .* model.* \[2,2\]'),
        (changed("ids", np.zeros((5, 3), int)), r'"b": x.ids has 5 examples'),
        (changed("ids", np.full((2, 3), 2**40)), r'"b": x.ids: example 0: .* int32 can hold$'),
        (changed("ids", np.full((2, 3), 0.5)), r'"b": x.ids: example 0: expected a whole number'),
        (changed("image", np.full((2, 2, 2), np.nan)), r'"b": x.image: example 0: .* missing'),
        (changed("mask", np.zeros(2)), r'"b": the data.s x is <image=.*mask=.* model.s x is <ids='),
        ((*examples(2), np.ones(2)), r'"b": it has weights, but client "a".s examples have none'),
    ],
)
def test_a_client_that_does_not_fit_is_named_at_once(second, message):
    with pytest.raises(ValueError, match=message):
        data_settings({"a": examples(2), "b": second}, None, TWO_INPUTS)


def test_clients_must_agree_where_the_model_leaves_a_size_open():
    batch = hansa.to_type((tensor(np.float32, None, 3), tensor(np.int64)))
    clients = {"a": (np.zeros((2, 2, 3)), [0, 1]), "b": (np.zeros((2, 5, 3)), [0, 1])}
    with pytest.raises(ValueError, match=r'"b": x has the shape \[5,3\] .* "a".s x has \[2,3\]'):
        data_settings(clients, None, batch)


TOKENS = hansa.to_type(collections.OrderedDict(x=tensor(np.int32, None), y=tensor(np.int32)))
RAGGED = [{"input_ids": [1, 2], "label": 0}, {"input_ids": [3, 4, 500], "label": 1}]


def test_sequences_must_agree_unless_a_model_says_how_to_pad_them(tmp_path):
    @hansa.federated_computation(
        hansa.type_at_server(np.float32), hansa.type_at_clients(hansa.SequenceType(TOKENS))
    )
    def next_round(state, data):
        return hansa.learning.templates.LearningProcessOutput(
            state, hansa.federated_value((), hansa.SERVER)
        )

    process = hansa.learning.templates.LearningProcess(
        hansa.federated_computation(lambda: hansa.federated_value(np.float32(0), hansa.SERVER)),
        next_round,
        hansa.local_computation(lambda state: state, np.float32),
        hansa.local_computation(lambda state, weights: weights, np.float32, np.float32),
    )
    clients = {"a": (np.zeros((2, 2)), [0, 1]), "b": (np.zeros((2, 5)), [0, 1])}
    with pytest.raises(ValueError, match=r'"b": x: example 0: the examples differ in length, but'):
        hansa.train({"rounds": 1}, algorithm=process, data=clients, out=tmp_path / "out")


def test_a_hugging_face_dataset_of_sequences_is_read_as_a_list_is(tmp_path):
    datasets = pytest.importorskip("datasets")
    forms = {"list": RAGGED, "hub": datasets.Dataset.from_list([e | {"text": "t"} for e in RAGGED])}
    for name, own in forms.items():
        _core.data.save(data_settings({"a": own}, own, TOKENS), 0, tmp_path / name)
    assert (tmp_path / "hub").read_bytes() == (tmp_path / "list").read_bytes()


def test_weights_are_kept_or_refused():
    data = read({"a": (*examples(2), [2, 0]), "empty": ([], [])}, examples(3), TWO_INPUTS)
    assert data.train["a"]["w"].tolist() == [2, 0]
    assert data.train["empty"]["w"].tolist() == []
    assert data.test["0"]["w"].tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="a weight for each example, but the model takes only"):
        data_settings({"a": (*plain(2), [1, 1])}, None, PLAIN)
    with pytest.raises(ValueError, match="w: example 1: an example's weight cannot be negative"):
        data_settings({"a": (*plain(2), [1, -1])}, None, None)


def test_examples_without_clients_are_refused():
    with pytest.raises(TypeError, match="a mapping from each client's id"):
        data_settings(plain(4), None, None)
    with pytest.raises(ValueError, match='two clients have the id "1"'):
        data_settings({1: plain(2), "1": plain(2)}, None, None)


def test_a_private_run_does_not_test_on_its_clients():
    clients, test = {"a": plain(3), "b": plain(3)}, {"a": plain(2)}
    assert read(clients, test, PLAIN).test.ids == ("a",)
    with pytest.raises(ValueError, match="belong to clients that also train"):
        read(clients, test, PLAIN, private=True)
    assert read(clients, {"c": plain(2)}, PLAIN, private=True).test.ids == ("c",)


def test_a_private_run_learns_no_names_of_classes():
    clients = {"a": (np.zeros((2, 1)), ["ill", "well"])}
    assert read(clients).classes == ["ill", "well"]
    with pytest.raises(ValueError, match="give y as their numbers"):
        read(clients, private=True)


TABLE = {"v": np.arange(20.0), "label": ["no", "yes"] * 10, "who": ["a"] * 10 + ["b"] * 10}


def test_a_private_run_reads_a_federation_again():
    found = hansa.data.from_table(TABLE, client_column="who")
    with pytest.raises(ValueError, match=r"Declare data\.classes"):
        read(found, private=True)
    keys = {"client_column": "who", "classes": ["no", "yes"]}
    with pytest.raises(ValueError, match="would bypass the privacy noise"):
        read(hansa.data.from_table(TABLE, standardize=True, **keys), private=True)
    declared = hansa.data.from_table(TABLE, **keys)
    assert read(declared).test is not None
    assert read(declared, private=True).test is None


def test_a_federation_keeps_its_seed_and_takes_other_test_examples():
    keys = {"features": ["v"], "classes": ["no", "yes"], "partition": {"kind": "iid", "clients": 3}}
    data = hansa.data.from_table(TABLE, seed=5, test_fraction=0.25, **keys)
    again = read(data, ([[1.0], [2.0]], [1, 0]), seed=6, private=True)
    np.testing.assert_equal(dict(again.train), dict(data.train))
    assert again.test["0"]["y"].tolist() == [1, 0]
    with pytest.raises(
        ValueError, match=r"test: x has the shape \[2\] .* training data's x has \[1\]"
    ):
        read(data, plain(2))


@pytest.mark.parametrize("kind", ["examples", "table"])
def test_saved_data_reads_back(kind, tmp_path):
    if kind == "table":
        settings = data_settings(
            hansa.data.from_table(TABLE, client_column="who", seed=2), None, None
        )
    else:
        settings = data_settings({"a": examples(2), "b": examples(3)}, examples(2), TWO_INPUTS)
    _core.data.save(settings, 0, tmp_path / "data")
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o600
    table = _core.program.Settings.from_dict(
        {"format": "python", "path": str(tmp_path / "data")}, ""
    )
    ours, back = Federation(settings.read()), Federation(_core.data.load(table, None))
    assert back.encoding == ours.encoding
    np.testing.assert_equal(dict(back.train), dict(ours.train))
    np.testing.assert_equal(dict(back.test), dict(ours.test))


def test_fields_with_other_names_are_not_matched_by_place():
    x = collections.OrderedDict(pre=tensor(np.float32), post=tensor(np.float32))
    batch = hansa.to_type(collections.OrderedDict(x=x, y=tensor(np.float32)))
    ones, zeros = np.ones(3), np.zeros(3)
    with pytest.raises(ValueError, match=r'client "a": .*after.*pre.*other names'):
        data_settings({"a": ({"after": ones, "before": zeros}, ones)}, None, batch)
    for given in ((ones, zeros), {"input_layer": ones, "input_layer_1": zeros}):
        data = Federation(data_settings({"a": (given, ones)}, None, batch).read())
        np.testing.assert_equal(dict(data.train["a"]["x"]), {"pre": ones, "post": zeros})


def test_a_negative_class_is_refused_before_the_run_has_a_folder(tmp_path):
    batch = {"x": tensor(np.float32, 2), "y": tensor(np.int32)}
    model = hansa.learning.models.sequential_model([hansa.learning.layers.dense(2)], batch)
    data = {"a": (np.ones((2, 2)), [0, 1]), "z": (np.ones((2, 2)), [1, -1])}
    with pytest.raises(ValueError, match=r'client "z": y: example 1: the label -1 .* 2 classes'):
        hansa.train({"rounds": 1}, model=model, data=data, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
