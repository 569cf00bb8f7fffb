"""hansa.simulation.datasets, and the readers on files that TensorFlow writes."""

import collections
import contextlib
import functools
import gc
import http.server
import lzma
import pickle
import sqlite3
import threading
import weakref

import numpy as np
import pytest
import tensorflow as tf

import hansa as tff

datasets = tff.simulation.datasets
ROWS = {
    "O'Brien": collections.OrderedDict(y=np.int32([1, 2]), x=np.float32([[1, 2], [3, 4]])),
    "007": collections.OrderedDict(y=np.int32([3]), x=np.float32([[5, 6]])),
    "none": collections.OrderedDict(y=np.int32([]), x=np.zeros((0, 2), np.float32)),
}


def labels(dataset):
    return [int(example["y"]) for example in dataset]


@pytest.fixture(params=["memory", "sqlite", "files", "native"])
def population(request, tmp_path):
    memory = datasets.TestClientData(ROWS)
    spec = memory.element_type_structure
    path = tmp_path / "a?.sqlite"
    datasets.save_to_sql_client_data(memory.client_ids, memory.create_tf_dataset_for_client, path)
    if request.param == "memory":
        return memory
    if request.param == "sqlite":
        return datasets.load_and_parse_sql_client_data(path, spec, "default_split")
    (tmp_path / "files").mkdir()
    records = datasets.SqlClientData(path)
    for client_id in records.client_ids:
        with tf.io.TFRecordWriter(str(tmp_path / "files" / f"{client_id}.tfrecord")) as writer:
            for record in records.create_tf_dataset_for_client(client_id):
                writer.write(record.numpy())
    if request.param == "native":
        return tff.data.read_clients("tfrecord", tmp_path / "files")[0].to_client_data()
    by_name = datasets.FilePerUserClientData.create_from_dir(tmp_path / "files")
    assert by_name.client_ids == ["007.tfrecord", "O'Brien.tfrecord", "none.tfrecord"]
    features = {
        "y": tf.io.FixedLenFeature((), tf.int64),
        "x": tf.io.FixedLenFeature([2], tf.float32),
    }
    return datasets.FilePerUserClientData(
        {key: tmp_path / "files" / f"{key}.tfrecord" for key in ROWS},
        lambda file: tf.data.TFRecordDataset(file).map(
            lambda record: tf.io.parse_single_example(record, features)
        ),
    )


def test_every_source_gives_the_same_examples(population):
    assert sorted(population.client_ids) == sorted(ROWS)
    for client_id, rows in ROWS.items():
        dataset = population.create_tf_dataset_for_client(client_id)
        assert dataset.element_spec == population.element_type_structure
        assert [example["x"].numpy().tolist() for example in dataset] == rows["x"].tolist()
        assert labels(population.dataset_computation(client_id)) == rows["y"].tolist()
    pooled = labels(population.create_tf_dataset_from_all_clients(seed=1))
    assert sorted(pooled) == [1, 2, 3]
    assert pooled == [label for own in population.datasets(seed=1) for label in labels(own)]
    assert len(list(population.datasets(limit_count=2))) == 2
    with pytest.raises((ValueError, KeyError), match="nobody"):
        population.create_tf_dataset_for_client("nobody")
    with pytest.raises((ValueError, KeyError, RuntimeError), match="nobody"):
        population.dataset_computation("nobody")


def test_clients_make_their_own_datasets_in_a_round(population):
    def batch(dataset):
        return dataset.batch(2).map(
            lambda own: collections.OrderedDict(y=tf.cast(own["y"], tf.int32), x=own["x"])
        )

    batched = population.preprocess(batch)
    make = batched.dataset_computation
    assert str(make.type_signature) == "(str -> <y=int32[?],x=float32[?,2]>*)"

    @tff.tensorflow.computation(make.type_signature.result)
    def total(dataset):
        return dataset.reduce(0, lambda sum_, own: sum_ + tf.reduce_sum(own["y"]))

    @tff.federated_computation(tff.FederatedType(np.str_, tff.CLIENTS))
    def totals(ids):
        return tff.federated_map(total, tff.federated_map(make, ids))

    # The computation keeps what it needs alive, and no longer than itself.
    alive = weakref.ref(batched)
    del batched
    gc.collect()
    assert totals(["007", "none", "O'Brien", "007"]) == [3, 0, 3, 3]
    assert (alive() is None) == isinstance(population, datasets.TestClientData)


def test_only_a_dataset_computation_without_files_can_be_serialized(population):
    make = population.dataset_computation
    if isinstance(population, datasets.TestClientData):
        copy = tff.framework.deserialize_computation(tff.framework.serialize_computation(make))
        assert labels(copy("007")) == [3]
    else:
        with pytest.raises((TypeError, ValueError), match="variant"):
            tff.framework.serialize_computation(make)


def test_the_test_clients_of_a_split_have_examples():
    whole = datasets.TestClientData(ROWS)
    for seed in range(4):
        train, test = datasets.ClientData.train_test_client_split(whole, 2, seed)
        assert (train.client_ids, sorted(test.client_ids)) == (["none"], ["007", "O'Brien"])
    with pytest.raises(ValueError, match="from 1 to 2"):
        datasets.ClientData.train_test_client_split(whole, 3)
    with pytest.raises(TypeError, match="seed"):
        whole.create_tf_dataset_from_all_clients(seed=-1)


def test_functions_and_transformations():
    ranges = datasets.ClientData.from_clients_and_tf_fn(
        ["2", "3"], lambda key: tf.data.Dataset.range(tf.strings.to_number(key, tf.int64))
    )

    def make_transform(key):
        return lambda value: value + tf.strings.to_number(tf.strings.substr(key, 2, 2), tf.int64)

    more = datasets.TransformingClientData(
        ranges,
        make_transform,
        lambda key: [f"{key}_20", f"{key}_10"],
        lambda key: tf.strings.substr(key, 0, 1),
    )
    assert more.client_ids == ["2_10", "2_20", "3_10", "3_20"]
    assert list(more.create_tf_dataset_for_client("2_20")) == [20, 21]
    assert list(more.dataset_computation("3_10")) == [10, 11, 12]
    with pytest.raises(TypeError, match="plain function"):
        ranges.preprocess(ranges.dataset_computation)
    with pytest.raises(ValueError, match="at least one"):
        datasets.ClientData.from_clients_and_tf_fn([], tf.data.Dataset.range)
    with pytest.raises(TypeError, match="tensors"):
        datasets.TestClientData({"a": [tf.constant(1)]})


def test_mixing():
    zeros, ones = (tf.data.Dataset.from_tensors(value).repeat(1000) for value in (0, 1))
    mixed = datasets.build_dataset_mixture(ones, zeros, 0.25, seed=1)
    assert 190 < sum(mixed.as_numpy_iterator()) < 310
    assert list(mixed.as_numpy_iterator()) == list(mixed.as_numpy_iterator())
    unseeded = datasets.build_dataset_mixture(ones, zeros, 0.25)
    assert list(unseeded.as_numpy_iterator()) != list(unseeded.as_numpy_iterator())
    whole = datasets.TestClientData(ROWS)
    pooled = whole.create_tf_dataset_from_all_clients()
    assert labels(datasets.build_single_label_dataset(pooled, "y", 2)) == [2]
    for window in datasets.build_synthethic_iid_datasets(whole, 3).take(2):
        assert sorted(window["y"].as_numpy_iterator()) == [1, 2, 3]


@pytest.mark.parametrize("indexed", [True, False])
def test_a_file_is_read_by_split_or_whole(tmp_path, indexed):
    path = tmp_path / "a.sqlite"
    datasets.save_to_sql_client_data([], None, path)
    rows = [("test", "ann", b"1"), ("train", "bob", b"2"), ("train", "ann", b"\x003")]
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        database.executemany(
            "INSERT INTO client_metadata VALUES (?2, ?1, 1)", [x[:2] for x in rows]
        )
        if not indexed:
            database.execute("DROP INDEX examples_by_client")

    def read(split):
        data = pickle.loads(pickle.dumps(datasets.SqlClientData(path, split)))
        load = data.create_tf_dataset_for_client
        return [(name, list(load(name).as_numpy_iterator())) for name in data.client_ids]

    assert read(None) == [("ann", [b"1", b"\x003"]), ("bob", [b"2"])]
    assert read("test") == [("ann", [b"1"])]
    assert read("other") == []
    with pytest.raises(ValueError, match="absent"):
        datasets.SqlClientData(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    whole = datasets.TestClientData(ROWS)
    path = tmp_path / "a.sqlite"
    path.write_text("old")
    save = functools.partial(
        datasets.save_to_sql_client_data, whole.client_ids, whole.create_tf_dataset_for_client, path
    )
    with pytest.raises(FileExistsError):
        save()
    with pytest.raises(ValueError, match="007"):
        save(allow_overwrite=True, split_names_by_client_id={"O'Brien": "train"})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ValueError, match="not a database"):
        path.write_text("old" * 100)
        datasets.SqlClientData(path)


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """A folder that stands in for the publisher's server, so that no test can reach that."""
    folder = tmp_path.with_name(f"{tmp_path.name}-served")
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HANSA_DATASETS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        yield folder
        server.shutdown()


@pytest.mark.parametrize(
    ("module", "name", "prefix", "element"),
    [
        (datasets.emnist, "emnist_all", "digits_only_", "<label=int32,pixels=float32[28,28]>"),
        (
            datasets.cifar100,
            "cifar100",
            "",
            "<coarse_label=int64,image=uint8[32,32,3],label=int64>",
        ),
        (datasets.shakespeare, "shakespeare", "", "<snippets=str>"),
    ],
)
def test_loaders_download_once(tmp_path, served, module, name, prefix, element):
    made = module.get_synthetic()
    splits = dict(zip(made.client_ids, (f"{prefix}train", f"{prefix}test"), strict=True))
    plain = tmp_path / "plain.sqlite"
    datasets.save_to_sql_client_data(
        splits, made.create_tf_dataset_for_client, plain, False, splits
    )
    packed = lzma.compress(plain.read_bytes(), lzma.FORMAT_ALONE, preset=0)
    published = served / f"{name}.sqlite.lzma"
    cache = tmp_path / "cache"

    with pytest.raises(OSError, match="404"):
        module.load_data(cache_dir=cache)
    published.write_bytes(packed[: len(packed) // 2])
    with pytest.raises(OSError, match="end-of-stream"):
        module.load_data(cache_dir=cache)
    assert not list(cache.iterdir())

    published.write_bytes(packed)
    module.load_data(cache_dir=cache)
    published.rename(tmp_path / published.name)
    for folder in (cache, tmp_path):
        for client_id, loaded in zip(splits, module.load_data(cache_dir=str(folder)), strict=True):
            assert loaded.client_ids == [client_id]
            assert str(loaded.dataset_computation.type_signature) == f"(str -> {element}*)"
            np.testing.assert_equal(
                list(loaded.create_tf_dataset_for_client(client_id).as_numpy_iterator()),
                list(made.create_tf_dataset_for_client(client_id).as_numpy_iterator()),
            )
