"""The SQLite files that TFF's authors publish, from a cache or else from their server."""

from __future__ import annotations

import http.client
import lzma
import os
import pathlib
import shutil
import sys
import tempfile
import urllib.request
from typing import BinaryIO

from hansa import data
from hansa.tensorflow._client_data import ClientData

CacheDir = str | os.PathLike[str] | None

_ORIGIN = "https://storage.googleapis.com/tff-datasets-public"
_TIMEOUT_SECONDS = 60


def _unpack(packed: BinaryIO, path: pathlib.Path) -> None:
    # A file that is cut off must never be taken for the cache.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        partial = pathlib.Path(scratch, path.name)
        with lzma.open(packed) as source, partial.open("wb") as target:
            shutil.copyfileobj(source, target, 2**20)
            target.flush()
            os.fsync(target.fileno())
        partial.replace(path)


def fetch(name: str, cache_dir: CacheDir) -> pathlib.Path:
    """The file NAME.sqlite of the cache, which is where TFF keeps it too."""
    folder = pathlib.Path("~/.tff" if cache_dir is None else cache_dir).expanduser()
    path = folder / f"{name}.sqlite"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    packed = folder / f"{path.name}.lzma"
    url = f"{os.environ.get('HANSA_DATASETS_URL', _ORIGIN).rstrip('/')}/{packed.name}"
    is_local = packed.exists()
    try:
        if not is_local:
            print(f"Downloading {url} to {path}", file=sys.stderr)
        with (
            packed.open("rb") if is_local else urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
        ) as stream:
            _unpack(stream, path)
    except (OSError, EOFError, lzma.LZMAError, http.client.HTTPException) as error:
        raise OSError(
            f"cannot get {path.name} from {packed if is_local else url}: {error}; put a whole"
            f" {packed.name}, or the file that it holds, in {folder}"
        ) from error
    return path


def load(name: str, prefix: str, cache_dir: CacheDir) -> tuple[ClientData, ClientData]:
    """The splits PREFIXtrain and PREFIXtest."""
    path = fetch(name, cache_dir)
    train, test = data.read_clients(
        "tff_sqlite", path, split=f"{prefix}train", test_split=f"{prefix}test"
    )
    assert test is not None
    return train.to_client_data(), test.to_client_data()
