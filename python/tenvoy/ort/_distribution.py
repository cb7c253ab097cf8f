"""Tells packages that ask `importlib.metadata` for onnxruntime's version that it is there."""

from __future__ import annotations

from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from typing import Any

from . import __version__


class _Onnxruntime(Distribution):
    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {__version__}\n"
        return metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class Finder(DistributionFinder):
    def find_spec(self, *_: Any, **__: Any) -> None:
        """It finds no modules: `install` has put those in place."""

    def find_distributions(self, context: Any = None) -> list[Distribution]:
        return [_Onnxruntime()] if context and context.name == "onnxruntime" else []
