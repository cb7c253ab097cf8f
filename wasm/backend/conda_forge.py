"""Installs programs from conda-forge in the user's cache folder, without conda.

`python conda_forge.py SPEC...` prints the folder that holds them.
"""

import asyncio
import hashlib
import os
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenvoy"


def prefix_of(specs: list[str]) -> Path:
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:8]
    return CACHE / "tools" / f"{specs[0].partition('=')[0]}-{digest}"


def is_installed(specs: list[str]) -> bool:
    return (prefix_of(specs) / ".complete").exists()


def install(specs: list[str]) -> Path:
    prefix = prefix_of(specs)
    if is_installed(specs):
        return prefix
    import rattler
    from filelock import FileLock

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not is_installed(specs):
            print(f"tenvoy: fetching {', '.join(specs)} into {prefix}", file=sys.stderr, flush=True)
            asyncio.run(fetch())
            (prefix / ".complete").touch()
    return prefix


if __name__ == "__main__":
    print(install(sys.argv[1:]))
