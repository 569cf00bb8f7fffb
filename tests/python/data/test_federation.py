"""hansa.data, on files that NumPy and the other libraries write themselves."""

import collections
import json
import pathlib
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hansa

CROPS = pathlib.Path(__file__).parents[3] / "examples" / "crops.csv"
ROWS = {
    "site": ["007", "7", "007"],
    "size": [1.5, None, 3.0],
    "colour": ["red", "blue", None],
    "label": ["oak", "elm", "elm"],
}
KEYS = {"client_column": "site", "missing": "mean", "test_fraction": 0}


def contents(clients):
    return {key: [array.tolist() for array in own.values()] for key, own in clients.items()}


def check_rows(data):
    assert data.classes == ["elm", "oak"]
    assert contents(data.train) == {
        "007": [[[1.5, 0, 1], [3, 0, 0]], [1, 0]],
        "7": [[[2.25, 1, 0]], [0]],
    }


def crops(**keys):
    return hansa.data.load(
        "csv", CROPS, label_column="crop", client_column="farm", missing="mean", **keys
    )


def test_a_mapping_of_columns_is_a_table():
    data = hansa.data.from_table(ROWS, **KEYS)
    check_rows(data)
    assert data.summary()["per_client"][0] == {
        "id": "007",
        "examples": 2,
        "labels": {"elm": 1, "oak": 1},
    }
    new = {"Colour": ["red", "blue"], "size": [np.nan, 8], "when": [object(), object()]}
    assert hansa.data.encode(data.encoding, new).tolist() == [[2.25, 0, 1], [8, 1, 0]]


def test_pandas():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(ROWS, index=[5, 3, 4])
    for table in (frame, frame.convert_dtypes(), frame.astype({"colour": "category"})):
        check_rows(hansa.data.from_table(table, **KEYS))
    frame["size"] = pandas.Categorical([10, 2, 10])
    frame["when"] = pandas.to_datetime(["2024-01-01"] * 3)
    with pytest.raises(TypeError, match=r"column 'when'.*datetime64"):
        hansa.data.from_table(frame, **KEYS)
    data = hansa.data.from_table(frame, features=["size"], **KEYS)
    assert data.train["7"]["x"].tolist() == [[0, 1]]


def test_arrow_and_parquet(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    table = arrow.table(ROWS)
    check_rows(hansa.data.from_table(table, **KEYS))
    check_rows(hansa.data.from_table(table.append_column("__index_level_0__", [[9, 3, 4]]), **KEYS))
    check_rows(hansa.data.from_table(table.to_batches()[0], **KEYS))
    pytest.importorskip("pyarrow.parquet").write_table(table, tmp_path / "a.parquet")
    check_rows(hansa.data.load("parquet", tmp_path / "a.parquet", **KEYS))
    lists = arrow.table({"site": [1, 1], "x": [[1, 2], [3, 4]], "y": [True, False]})
    assert contents(hansa.data.from_table(lists, **KEYS).train) == {"1": [[[1, 2], [3, 4]], [1, 0]]}


def test_hugging_face():
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict(ROWS)
    check_rows(hansa.data.from_table(table, **KEYS))
    exact = datasets.Dataset.from_dict({"site": [1, 1], "t": [1e10, 1e10 + 2], "y": [0, 1]})
    data = hansa.data.from_table(exact, standardize=True, **KEYS)
    assert data.train["1"]["x"].tolist() == [[-1], [1]]
    both = datasets.DatasetDict(train=table, test=table.select([2]))
    data = hansa.data.from_table(both, client_column="site", missing="mean")
    assert contents(data.test) == {"007": [[[3, 0, 0]], [0]]}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"size": [1, "2", 3]}, ValueError, "column 'size': row 1 is text"),
        ({"size": [[1], [1, 2], [1]]}, ValueError, r"row 1 is an array of shape \[2\]"),
        ({"size": [1, 2]}, ValueError, "has 2 examples"),
        ({"size": 3}, ValueError, "scalar"),
        ({"size": [1, np.inf, 3]}, ValueError, "row 1, column 'size'"),
        ({"size": np.ones(3, complex)}, TypeError, "complex"),
        ({"site": ["a", None, "b"]}, ValueError, "row 1, column 'site'"),
    ],
)
def test_a_fault_in_a_table_is_named(change, error, message):
    with pytest.raises(error, match=message):
        hansa.data.from_table(ROWS | change, **KEYS)


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(ValueError, match="did you mean 'standardize'"):
        crops(standardise=True)
    with pytest.raises(OSError, match=r"absent\.csv"):
        hansa.data.load("csv", tmp_path / "absent.csv")
    with pytest.raises(TypeError, match="got list"):
        hansa.data.from_table([1, 2])
    with pytest.raises(ValueError, match="no client 'Oslo'"):
        crops().train.cohort(["Oslo"])
    with pytest.raises(ValueError, match="need images"):
        crops().train.cohort(flip=True)
    with pytest.raises(KeyError):
        crops().train["Oslo"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "i8", "f2", ">f4", "f8"])
def test_npz_keeps_every_value(tmp_path, save, dtype):
    x = np.asfortranarray(np.random.default_rng(0).integers(0, 100, (3, 4, 2)).astype(dtype))
    save(tmp_path / "a.npz", x=x, y=np.array(["a", "\U0001f333", "ë"]), client=[7, 10, 7])
    train, test = hansa.data.read_clients("npz", tmp_path / "a.npz")
    assert train.ids == ("10", "7")
    assert test is None
    assert_array_equal(train["7"]["x"], x[[0, 2]])
    assert train["10"]["y"].tolist() == ["\U0001f333".encode()]


def test_a_folder_of_npz_files(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=[[1.0]], y_train=[1], x_test=[[2.0]], y_test=[0])
    np.savez(tmp_path / "b.npz", x_train=[[3.0]], y_train=[0], x_test=[], y_test=[])
    data = hansa.data.load("npz", tmp_path)
    assert contents(data.train) == {"a": [[[1]], [1]], "b": [[[3]], [0]]}
    assert contents(data.test) == {"a": [[[2]], [0]], "b": [[], []]}


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_hdf5_from_h5py_in_the_same_process(tmp_path, libver):
    h5py = pytest.importorskip("h5py")
    columns = {
        "fixed": np.array([b"ab", b""]),
        "flag": np.array([True, False]),
        "half": np.array([[0.5], [2]], np.float16),
        "text": np.array(["ë".encode(), b""], h5py.string_dtype()),
    }
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        for name, values in columns.items():
            file.create_dataset(f"examples/O'Brien/{name}", data=values, compression="gzip")
    train, _ = hansa.data.read_clients("tff_hdf5", tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for name, values in train["O'Brien"].items():
            assert values.tolist() == file["examples/O'Brien"][name][:].tolist()
    assert list(train["O'Brien"]) == list(columns)


def test_partitions_are_those_of_an_experiment():
    labels = np.arange(200) % 4
    shares = hansa.data.partition(labels, "dirichlet", 7, alpha=0.3, seed=5)
    assert sorted(np.concatenate(shares)) == list(range(200))
    data = hansa.data.from_table(
        {"row": np.arange(200), "label": labels},
        partition={"kind": "dirichlet", "clients": 7, "alpha": 0.3},
        test_fraction=0,
        seed=5,
    )
    for share, own in zip(shares, data.train.values(), strict=True):
        assert_array_equal(own["x"][:, 0], share)


def test_the_papers_partitions():
    labels = np.arange(600) % 6
    shares = hansa.data.partition(labels, "labels", 12, labels_per_client=3)
    assert {len(set(labels[share])) for share in shares} == {3}
    shares = hansa.data.partition(labels, "dirichlet", 12, alpha=0.1, sizes="equal")
    assert set(map(len, shares)) == {50}
    table = {"row": np.arange(600), "label": labels}
    data = hansa.data.from_table(
        table,
        table,
        partition={"kind": "dirichlet", "clients": 5, "sizes": "capped", "min_examples": 100},
        test_fraction=0.25,
        test_at_clients=True,
        merge_test=True,
    )
    sizes = np.array([[len(own["y"]) for own in part.values()] for part in (data.train, data.test)])
    assert sizes.sum() == 1200 and sizes.sum(0).min() >= 100
    assert np.abs(sizes[1] - sizes.sum(0) / 4).max() <= 0.5


def test_a_cohort_goes_to_a_computation_without_calling_python():
    train = crops().train
    batches = hansa.SequenceType(train.batch_type)

    @hansa.local_computation(train.batch_type)
    def add_labels(batch):
        return np.sum(batch["y"])

    @hansa.federated_computation(hansa.FederatedType(batches, hansa.CLIENTS))
    def sums(cohort):
        return hansa.sequence_sum(hansa.sequence_map(add_labels, cohort))

    cohort = train.cohort(["Riga", "Bremen"], batch_size=7, epochs=2, seed=1)
    first = next(iter(cohort[0]))
    assert isinstance(first, collections.OrderedDict)
    assert first["x"].shape == (7, 5)
    assert first["y"].tolist() != train["Riga"]["y"][:7].tolist()
    object.__setattr__(cohort, "load", None)
    assert sums(cohort) == [2 * train[farm]["y"].sum() for farm in ("Riga", "Bremen")]

    other = hansa.data.from_table(ROWS, **KEYS).train.cohort()
    with pytest.raises(TypeError, match=r"float32\[\?,3\]"):
        sums(other)


def test_needs_no_other_library():
    code = (
        "import hansa, json, sys;"
        "hansa.data.from_table({'x': [1], 'y': [0], 'c': [0]}, client_column='c');"
        "hansa.simulation.datasets.emnist;"
        "print(json.dumps(list(sys.modules)))"
    )
    package = pathlib.Path(hansa.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", code], cwd=package)
    assert not {"tensorflow", "pandas", "pyarrow", "datasets", "h5py"} & set(json.loads(output))
