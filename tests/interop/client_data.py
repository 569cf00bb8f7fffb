"""ClientData: its orders for a seed, its splits, its types and its SQLite files."""

import collections
import tempfile

import numpy as np


def labels(dataset):
    return [int(example["y"]) for example in dataset]


def results(tff):
    datasets = tff.simulation.datasets
    data = datasets.TestClientData(
        {
            f"c{size}": collections.OrderedDict(
                y=np.arange(size, dtype=np.int32) + 10 * size, x=np.ones((size, 2), np.float32)
            )
            for size in (3, 0, 1, 4, 2)
        }
    )
    batched = data.preprocess(lambda dataset: dataset.batch(2))
    train, test = datasets.ClientData.train_test_client_split(data, 3, seed=7)
    found = {
        "ids": data.client_ids,
        "split": [train.client_ids, test.client_ids],
        "pooled": labels(data.create_tf_dataset_from_all_clients(seed=[1, 2])),
        "some": [labels(dataset) for dataset in data.datasets(3, seed=3)],
        "type": str(batched.dataset_computation.type_signature),
    }
    for module in (datasets.emnist, datasets.cifar100, datasets.shakespeare):
        name = module.__name__.rpartition(".")[2]
        found[name] = str(module.get_synthetic().dataset_computation.type_signature)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/clients.sqlite"
        datasets.save_to_sql_client_data(data.client_ids, data.create_tf_dataset_for_client, path)
        saved = datasets.load_and_parse_sql_client_data(path, data.element_type_structure)
        found["saved"] = [saved.client_ids, labels(saved.create_tf_dataset_for_client("c3"))]
        found["saved type"] = str(saved.dataset_computation.type_signature)
    return found
