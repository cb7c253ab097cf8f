"""The PEP 517 backend: maturin, once there is a Rust toolchain and the module is built.

`--config-settings pure=true` makes the wheel that has the module and no extension.
"""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

import maturin

import modules
import rust_toolchain

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"

Settings = dict[str, Any] | None

_PURE_WHEEL = "Wheel-Version: 1.0\nGenerator: tenvoy\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_PACKAGE_FILES = {".py", ".pyi", ".typed", ".js", ".json", ".wasm"}


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return ["py-rattler>=0.30,<0.31", "filelock"] if rust_toolchain.must_fetch() else []


get_requires_for_build_editable = get_requires_for_build_sdist = get_requires_for_build_wheel


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    rust_toolchain.put_on_path()
    return maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    rust_toolchain.put_on_path()
    return maturin.build_sdist(sdist_directory, config_settings)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    modules.build()
    return maturin.build_editable(wheel_directory, config_settings, metadata_directory)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    modules.build()
    if (config_settings or {}).get("pure") == "true":
        return pack_pure_wheel(Path(wheel_directory).resolve())
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def pack_pure_wheel(folder: Path) -> str:
    """Packs the module that is already built, and gives the wheel's name."""
    from wheel.wheelfile import WheelFile

    source = rust_toolchain.ROOT / "python"
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(source.parent):
        info = Path(temporary, prepare_metadata_for_build_wheel(temporary))
        (info / "WHEEL").write_text(_PURE_WHEEL)
        name = f"{info.stem}-py3-none-any.whl"
        with WheelFile(folder / name, "w") as wheel:
            for path in sorted(source.rglob("*")):
                if path.suffix in _PACKAGE_FILES:
                    wheel.write(str(path), path.relative_to(source).as_posix())
            wheel.write_files(temporary)
    return name
