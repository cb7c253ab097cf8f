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


def mutate(data, most, seed):
    """Half the time the header alone changes, and its stated length follows."""
    if seed % 2:
        return atheris.Mutate(data, most)
    end = 8 + min(int.from_bytes(data[:8], "little"), len(data))
    header = atheris.Mutate(data[8:end], most)
    return (len(header).to_bytes(8, "little") + header + data[end:])[:most]


atheris.Setup(sys.argv, read, custom_mutator=mutate)
atheris.Fuzz()
