"""docs/onnx-ops.md is generated from the engine's table. UPDATE_DOCS=1 rewrites it."""

import os
import textwrap

from support import ROOT
from support.oracle import oracle
from tenvoy._hosts import shared_engine

PAGE = ROOT / "docs" / "onnx-ops.md"
HEAD = """\
# ONNX ops

The ops that `tv.load` reads, through opset {opset}. [Models](models.md) has the rules that they
share and the options that are refused. This page is generated from the engine's table by
`UPDATE_DOCS=1 pytest tests/onnx/test_op_table.py`.
"""


@oracle
def standard_ops():
    from onnx import defs

    return {f"{op.domain}.{op.name}".lstrip(".") for op in defs.get_all_schemas_with_history()}


def listed(names):
    return textwrap.fill(", ".join(sorted(names)) + ".", 100)


def page():
    engine = shared_engine(None)
    table = engine.to_json(engine.run("onnx_ops")[0])
    assert len(set(table["ops"])) == len(table["ops"])
    domains = {}
    for name in sorted(table["ops"], key=lambda name: name.rpartition(".")[0]):
        domain, _, op = name.rpartition(".")
        domains.setdefault(domain or "ai.onnx", []).append(op)
    sections = [f"## {domain}\n\n{listed(ops)}\n" for domain, ops in domains.items()]
    missing = listed(standard_ops() - set(table["ops"]))
    sections.append(f"## Standard ops that are not supported\n\n{missing}\n")
    return "\n".join([HEAD.format(opset=table["opset"]), *sections])


def test_the_page_is_current():
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(page())
    assert PAGE.read_text() == page()
