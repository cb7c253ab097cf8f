"""The `tenvoy` command.

This file parses the command line, and `commands` carries it out, with `inputs` to read a model's
feeds and `outputs` to write its results.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from .._hosts.errors import TenvoyError
from .._model.text import inert
from .._version import __version__
from . import commands, outputs

_INPUTS = (
    "NAME=FILE.npy, or FILE.npy for the next input in order; FILE.npz or FILE.json for inputs by "
    'name, as in {"x": [[1, 2]]}; - for JSON on standard input'
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {inert(message)} (see {self.prog} --help)\n")


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE, got {text!r}")
    return name, int(size)


def _bytes(text: str) -> float:
    number, unit = re.split(r"(?i)(?: ?([kmg])i?b?)?$", text, maxsplit=1)[:2]
    try:
        return float(number) * 1024.0 ** " kmg".index((unit or " ").lower())
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a size such as 256M, got {text!r}") from None


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(
        prog="tenvoy",
        description="Runs, inspects, times and quantizes ONNX models.",
        epilog="Exit status: 0 on success, 1 on failure, 2 for a wrong command line.",
    )
    parser.add_argument("--version", action="version", version=f"tenvoy {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[..., commands.Report], *, model: bool = True) -> _Parser:
        sub = subparsers.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        sub.set_defaults(command=command)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if model:
            sub.add_argument("model", help="an ONNX file")
            limit = "inf for no limit (default: the device's)"
            sizes = f"such as 256M or 2G, or {limit}"
            sub.add_argument("--memory-limit", type=_bytes, metavar="BYTES", help=sizes)
            sub.add_argument("--timeout", type=float, metavar="SECONDS", help=limit)
        return sub

    run, _, bench, quantize = map(
        add, [commands.run, commands.inspect, commands.bench, commands.quantize]
    )
    add(commands.devices, model=False)
    for sub in (run, bench):
        sub.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUTS)
    for sub in (run, bench, quantize):
        sub.add_argument("--device", choices=["native", "wasm"], help="wasm is the sandbox")
        sub.add_argument("--threads", type=int, help="(default: all cores on native)")
    run.add_argument("-o", "--output", metavar="FILE.npz", help="save the outputs")
    bench.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="a named size of the random inputs, such as batch=8 (default: 1)",
    )
    bench.add_argument("--seconds", type=float, default=1.0, help="how long to run (default: 1)")
    bench.add_argument("--profile", action="store_true", help="also show the time of each op")
    quantize.add_argument("output", help="the ONNX file to write")
    quantize.add_argument(
        "--scheme",
        choices=["dynamic", "int4", "full", "weight"],
        help="dynamic speeds up matrix products, int4 suits text generation, full needs "
        "--calibration, and weight only shrinks the file (default: weight, or full if calibrated)",
    )
    quantize.add_argument(
        "--calibration",
        nargs="+",
        metavar="FILE",
        help="measure the activations' ranges on these .npy, .npz or .json files of one batch each",
    )
    return parser, subparsers.choices  # type: ignore[return-value]


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and gives the exit status."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    parser, subparsers = _parser()
    # Only a command's own parser can take options between its inputs.
    if words and words[0] in subparsers:
        options = subparsers[words[0]].parse_intermixed_args(words[1:])
    else:
        options = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        data, text = options.command(options)
        if options.json and data is not None:
            text = json.dumps(data, default=outputs.jsonable)
        sys.stdout.writelines([text] if isinstance(text, str) else text)
        print(flush=True)
    except BrokenPipeError:
        # Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (TenvoyError, OSError, MemoryError) as error:
        print(f"tenvoy: {inert(_cause(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
