"""The input is a safetensors file."""

import contextlib
import sys

import atheris

import tenvoy as tv

with atheris.instrument_imports(include=["tenvoy"]):
    from tenvoy import safetensors


def read(data):
    with contextlib.suppress(tv.TenvoyError):
        safetensors.metadata(data)
        safetensors.load(data)


atheris.Setup(sys.argv, read)
atheris.Fuzz()
