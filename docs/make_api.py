"""Write docs/api.md from the docstrings.

Usage: python docs/make_api.py

Signatures come from the source text, so that they read the same under any Python or NumPy.
"""

import ast
import dataclasses
import importlib
import inspect
import itertools
import re
import textwrap
from pathlib import Path

from calibre import BaseCalibrator
from calibre.calibrators._native import NativeCalibrator

PAGE = Path(__file__).with_name("api.md")
MODULES = ["calibre", "calibre.plots", "calibre.sklearn", "calibre.dask", "calibre.export"]
#: The heading for the names that each submodule defines, in the order of the page.
TOPICS = {
    "Check a model": ["report", "validation", "_results"],
    "Correct a model": ["calibrators", "base"],
    "Export": ["export"],
    "Watch and refit": ["stream.monitor", "stream.refits"],
    "Declare weights, censoring and shapes": ["_data", "_errors"],
    "Measure one probability a row": ["metrics"],
    "Measure class probabilities": ["metrics.multiclass"],
    "Resample": ["metrics.resampling"],
    "Cross-validate": ["calibrators.selection"],
    "See what calibration did to ranks": ["metrics.ranks"],
    "Decide and abstain": ["decisions", "validation.abstention"],
    "Work on large data": ["stream.summary", "dask", "threads"],
    "Plot": ["plots"],
    "Work inside scikit-learn": ["sklearn"],
}
INTRODUCTION = """# API reference

`python docs/make_api.py` writes this page from the docstrings. [Inputs](inputs.md) has the rules
that all calls share. Every calibrator has the methods of [`BaseCalibrator`](#basecalibrator).
`calibre.metrics` is a module that holds the plain scores and errors under the same names.

## Start here

| to | call |
| --- | --- |
| learn whether a model is calibrated | [`calibration_report`](#calibration_report) |
| get any figure, by any group, with intervals | [`evaluate`](#evaluate) |
| correct a model | [`AutoCalibrator`](#autocalibrator) |
| use the saved correction in a service | [`load`](#load) |
| use it in ONNX, SQL, polars or torch | [`calibre.export`](#export) |

## Which calibration error

| you want | for one probability a row | for a column for each class |
| --- | --- | --- |
| to know whether there is any fault | `calibration_test` | `calibration_report` |
| one number, with nothing to tune | `smooth_calibration_error` | the same, of `top_label(y, P)` |
| about 0 for a calibrated model | `debiased_calibration_error` | `top_label_ece`, `classwise_ece` |
| the ECE of most papers | `expected_calibration_error` | `top_label_ece(estimator="classic")` |
| the ICI of clinical papers | `smooth_reliability(y, p).ici` | the metric `"ici"` of `evaluate` |
| the loss that recalibration would save | `score_decomposition` | `classwise_decomposition` |
| to choose between models | `log_loss`, `brier_score` | the same |

## By task"""


def parse(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def call(name, function):
    """How to call `function`, without annotations."""
    arguments = parse(function).args
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"{name}({ast.unparse(arguments)})"


def fields(cls):
    """The declaration of each public field of a dataclass or a typed dict."""
    nodes = [node for node in parse(cls).body if isinstance(node, ast.AnnAssign)]
    return [node for node in nodes if not node.target.id.startswith("_")]


def names_of(nodes):
    return ", ".join(f"`{node.target.id}`" for node in nodes)


def fenced(text):
    return f"```text\n{text}\n```"


def citations(body):
    """Each "Authors (year). Title. URL" as a list item whose title is the link."""
    for cited in body.replace("\n    ", " ").splitlines():
        yield "- " + re.sub(r"(?<=\d{4}\)\. )(.*)\. (https://\S+)$", r"[\1](\2).", cited)


def prose(docstring):
    """A docstring in NumPy's style, as Markdown."""
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(docstring))
    parts = [summary]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(fenced(body))
        elif title == "References":
            parts += ["References:", "\n".join(citations(body))]
        elif title == "Returns":
            kind, text = body.split("\n", 1)
            parts.append(f"Returns `{kind}`: {textwrap.dedent(text)}")
        else:
            items = re.sub(r"^(\S.*)\n +", r"- `\1`: ", body, flags=re.MULTILINE)
            parts += [f"{title}:", items.replace("\n    ", "\n  ")]
    return "\n\n".join(parts)


def members(cls):
    """The documented methods and attributes, but not those listed under `BaseCalibrator`."""
    lent = [o for o in NativeCalibrator.__mro__ if o is not cls and cls is not BaseCalibrator]
    owners = [o for o in cls.__mro__ if o.__module__.startswith("calibre.") and o not in lent]
    found = {name: value for owner in reversed(owners) for name, value in vars(owner).items()}
    for name, value in sorted(found.items()):
        original = getattr(BaseCalibrator, name, None) if BaseCalibrator in lent else None
        is_lent = original is not None and original.__doc__ == value.__doc__
        # scikit-learn adds descriptors to its subclasses, whose text changes with its version.
        is_ours = hasattr(value, "__get__") and not type(value).__module__.startswith("sklearn")
        if name.startswith("_") or is_lent or not is_ours or not value.__doc__:
            continue
        label = call(name, value) if inspect.isfunction(value) else name
        text = prose(value.__doc__.split("Examples\n")[0])
        yield f"- `{label}`: {textwrap.indent(text, '  ').strip()}"


def entry(name, thing):
    """The paragraphs about one function or class."""
    is_class, is_record = inspect.isclass(thing), dataclasses.is_dataclass(thing)
    function, signature = thing.__init__ if is_class else thing, name
    # Users construct the dataclasses that take keywords. The others are results.
    if is_record and dataclasses.fields(thing)[0].kw_only:
        defaults = (f"{node.target.id}={ast.unparse(node.value)}" for node in fields(thing))
        signature = f"{name}(*, {', '.join(defaults)})"
    elif inspect.isfunction(function) and not is_record:
        signature = call(name, function)
    yield f"### `{thing.__name__}`"
    yield fenced(textwrap.fill(signature, 96, subsequent_indent="    ", break_on_hyphens=False))
    yield prose(thing.__doc__)
    if is_record and signature == name:
        yield textwrap.fill(f"Fields: {names_of(fields(thing))}.", 100)
    if is_class:
        yield "\n".join(members(thing))
        if thing is BaseCalibrator:
            yield "The built-in calibrators have these too:"
            yield "\n".join(members(NativeCalibrator))
    else:
        returned = inspect.unwrap(thing).__globals__.get(thing.__annotations__.get("return"))
        keys = returned.__annotations__ if hasattr(returned, "__required_keys__") else ()
        if missing := [key for key in keys if f"`{key}`" not in thing.__doc__]:
            raise ValueError(f"the docstring of {name} does not name the keys {missing}")


def render():
    """The text of the page."""
    topic_of = {part: topic for topic, parts in TOPICS.items() for part in parts}
    entries, constants = {topic: {} for topic in TOPICS}, {topic: [] for topic in TOPICS}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            if callable(thing):
                path = thing.__module__.split(".")[1:]
                topic = topic_of.get(".".join(path)) or topic_of[path[0]]
                entries[topic][name] = entry(f"{module.__name__}.{name}", thing)
            elif not inspect.ismodule(thing):
                constants[topic_of[module.__name__.split(".")[1]]].append(name)
    index, body = ["| task | names |", "| --- | --- |"], []
    for topic, named in entries.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in named)
        index.append(f"| {topic} | {links} |")
        body.append(f"## {topic}")
        if constants[topic]:
            body.append(f"Constants: {', '.join(f'`{name}`' for name in constants[topic])}.")
        body += itertools.chain(*named.values())
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(index), *body])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
