"""A Sphinx extension that writes `reference/` from the docstrings, which are Markdown."""

import importlib
import inspect
import re
import shutil
from pathlib import Path

import tenvoy

MODULES = """linalg fft random sparse nn nn.functional nn.init nn.utils optim optim.lr_scheduler
safetensors ort kernels""".split()


def families(*files):
    modules = (importlib.import_module(f"tenvoy._array.{file}") for file in files)
    return [name for module in modules for name in module.__all__ if name[0] != "_"]


def defined_in(*folders):
    """The public names whose source lies in these folders or files of the package."""
    root = Path(tenvoy.__file__).parent
    found = []
    for folder in folders:
        path = root / folder
        sources = path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]
        text = "\n".join(source.read_text() for source in sources)
        found += re.findall(r"^(?:class|def|async def) ([A-Za-z]\w*)", text, re.MULTILINE)
    return [name for name in public_names(tenvoy) if name in found]


def namespace_pages():
    """The pages of `tenvoy` itself: each one's title, and its sections' titles and names."""
    return {
        "models": (
            "Models",
            {
                "Loading and running": defined_in("_model"),
                "Training": defined_in("_training"),
                "Devices and progress": defined_in("_hosts/devices", "_io"),
                "Errors": defined_in("_hosts/errors"),
            },
        ),
        "tensor": (
            "Tensor",
            {"The class": ["Tensor"], "Dtypes": ["DType", *families("type_functions")]},
        ),
        "arrays": (
            "Array functions",
            {
                "Making tensors": ["asarray", "from_dlpack", *families("creation")],
                "Shapes": families("manipulation", "blocks"),
                "Indexing": families("indexing"),
                "Elementwise": families("elementwise", "closeness"),
                "Reductions and statistics": families("reductions", "statistics", "samples"),
                "Products": families("products"),
                "Sorting and sets": families("sorting"),
            },
        ),
        "gradients": (
            "Gradients, compiling and export",
            {
                "Gradients": defined_in("_autograd", "_core/mode"),
                "Compiling and export": defined_in("_tracing", "_onnx"),
            },
        ),
        "other-libraries": (
            "Names from other libraries",
            {
                "tensor-js and TensorSharp": [
                    *families("formulas", "scaled_products"),
                    "set_values",
                    "upsample",
                ],
                "TensorFlow and MindSpore Lite": ["TensorArray", "TensorData"],
                "NumPy's names for the Array API's functions": families("numpy_names"),
            },
        ),
    }


def public_names(module):
    names = getattr(module, "__all__", dir(module))
    return [name for name in names if name[0] != "_" and callable(getattr(module, name))]


def signature(value):
    """The parameters and their defaults. Annotations would bury them."""
    try:
        given = inspect.signature(value).parameters.values()
    except ValueError:
        # Exceptions, and other classes that keep a built-in constructor, have none.
        return ""
    kept = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return re.sub(r"<[^<>]*>", "...", str(inspect.Signature(kept)))


def text(value):
    doc = inspect.getdoc(value) or ""
    return re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", doc, flags=re.MULTILINE)


def directive(kind, head, body, fence="````"):
    return f"{fence}{{py:{kind}}} {head}\n\n{body}\n{fence}\n"


def members(cls):
    """What a class defines, or takes from a base that has no entry of its own."""
    hidden = [base for base in cls.__mro__[1:] if "._" in base.__module__]
    for name in sorted({name for base in (cls, *hidden) for name in vars(base) if name[0] != "_"}):
        member = getattr(cls, name)
        if isinstance(member, property):
            yield directive("property", name, text(member))
        elif inspect.isroutine(member) and member.__doc__:
            yield directive("method", name + signature(member), text(member))


def entry(module, name):
    value = getattr(module, name)
    if inspect.isclass(value):
        body = "\n".join([text(value), "", *members(value)])
        return directive("class", name + signature(value), body, "`````")
    if getattr(module, getattr(value, "__name__", name), None) is value and value.__name__ != name:
        return directive("function", name + signature(value), f"The same as `{value.__name__}`.")
    return directive("function", name + signature(value), text(value))


def page(title, module, sections, introduction=""):
    parts = [f"# {title}\n\n{introduction}\n\n```{{py:currentmodule}} {module.__name__}\n```\n"]
    for heading, names in sections.items():
        parts += [f"## {heading}\n" if heading else "", *(entry(module, name) for name in names)]
    return "\n".join(parts)


def pages():
    found, placed = {}, set()
    # A name that two pages list goes on the later one.
    for file, (title, sections) in reversed(namespace_pages().items()):
        own = {heading: sorted(set(names) - placed) for heading, names in sections.items()}
        placed.update(*own.values())
        found = {file: page(title, tenvoy, own), **found}
    if missing := set(public_names(tenvoy)) - placed:
        raise ValueError(f"these public names are on no page of the reference: {sorted(missing)}")
    last = {"other-libraries": found.pop("other-libraries")}
    for name in MODULES:
        module = importlib.import_module(f"tenvoy.{name}")
        own = [
            n for n in public_names(module) if getattr(module, n).__module__.startswith("tenvoy")
        ]
        found[name] = page(f"tenvoy.{name}", module, {"": own}, text(module))
    return found | last


def write(app):
    folder = Path(app.srcdir, "reference")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    made = pages()
    for name, content in made.items():
        (folder / f"{name}.md").write_text(content)
    listing = "\n".join(made)
    (folder / "index.md").write_text(
        f"# API reference\n\n```{{toctree}}\n:maxdepth: 1\n\n{listing}\n```\n"
    )


def setup(app):
    app.connect("builder-inited", write)
