"""A site, which may have a client of its own."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
import tempfile
from typing import Any

from hansa._errors import shows_users_line
from hansa.data._given import save_for_site
from hansa.run._plain._site import serving
from hansa.run._request import Path, warn
from hansa.run._serve import follow, rpc_program


@shows_users_line
def join(
    address: str,
    site: Path,
    *,
    data: Any = None,
    client: Any = None,
    threads: int = 0,
    start_method: str = "auto",
    verbose: bool = True,
) -> None:
    """Takes part in a coordinator's run until that is finished, as `hansa join` does.

    Args:
        address: The coordinator's, as HOST:PORT.
        site: The site's TOML file. With `data` or a `client`, it needs no `[data]`.
        data: The site's examples, as `train` takes one client's, or `hansa.data.Texts`. They are
            kept in a temporary file that only this user may read, until the site ends.
        client: An object with `fit`, as Flower's `NumPyClient` has it, or a function without
            arguments that makes one for each task. No code comes from the coordinator.
        threads: Zero means the cores that the process may use.
        start_method: As in `train`.
        verbose: Whether to print what the site does, and how to approve a program.
    """
    if data is not None and client is not None:
        raise TypeError("a client brings its own examples; give either data= or client=")
    command = [rpc_program(), "join", address, os.fspath(site)]
    if threads:
        command.append(f"--threads={threads}")
    with contextlib.ExitStack() as stack:
        # Only this user may enter the folder.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hansa-"))
        if data is not None:
            save_for_site(data, file := pathlib.Path(folder, "data"))
            path = json.dumps(str(file), ensure_ascii=False)
            command += ["--set", f'data={{format="python", path={path}}}']
        if client is not None:
            socket = pathlib.Path(folder, "client")
            stack.enter_context(serving(client, socket, threads, start_method, warn))
            command.append(f"--client-socket={socket}")
        follow(command, lambda text: print(text, end="", flush=True) if verbose else None)
