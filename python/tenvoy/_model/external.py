"""Finds the files in which a model keeps its weights, and never any outside its own folder."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from .._hosts.errors import ModelError


def normalized(location: str) -> str:
    """One spelling for each place. Models that were saved on Windows have backslashes."""
    return posixpath.normpath(location.replace("\\", "/"))


def _outside(location: str) -> ModelError:
    return ModelError(f"external data {location!r} is outside the model's folder")


def _parts(location: str) -> list[str]:
    parts = normalized(location).split("/")
    if "\0" in location or os.path.isabs(location) or parts[0] in ("", ".."):
        raise _outside(location)
    return parts


def path_beside(model: str, location: str) -> str:
    """The file at `location`. A link may lead only to the same folder, or to the same cache."""
    folder = Path(os.path.realpath(os.path.dirname(model)))
    path = Path(os.path.realpath(folder.joinpath(*_parts(location))))
    is_beside_target = os.path.islink(model) and path.parent == Path(os.path.realpath(model)).parent
    if not (is_beside_target or any(map(path.is_relative_to, [folder, *_hub_blobs(folder)]))):
        raise _outside(location)
    if not os.path.isfile(path):
        raise ModelError(f"external data {location!r} is not a file in {str(folder)!r}")
    return str(path)


def _hub_blobs(folder: Path) -> list[Path]:
    """Where huggingface_hub keeps the contents of the files in `folder`, if that is in its cache.

    `CACHE/models--NAME/snapshots/…` links to the repository's own `blobs`, and those may link on to
    `CACHE/blobs`, which all repositories share.
    """
    for snapshots in folder.parents:
        repository = snapshots.parent
        if snapshots.name == "snapshots" and "--" in repository.name:
            return [repository / "blobs", repository.parent / "blobs"]
    return []


def url_beside(model: str, location: str) -> str:
    """The address of `location` in the folder of the URL `model`."""
    from urllib.parse import quote, urljoin

    # Quoting leaves a location no way to name a scheme, a host, a query or an encoded "..".
    return urljoin(model, "./" + "/".join(quote(part, safe="") for part in _parts(location)))
