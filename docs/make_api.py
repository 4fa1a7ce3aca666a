"""Write docs/api.md, and the stub that editors read, from the package's signatures and docstrings.

Run `python docs/make_api.py` after changing a public signature, a public docstring or a setting.
"""

from __future__ import annotations

import ast
import inspect
import operator
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import fractmorph

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "docs" / "api.md"
STUB = ROOT / "FractMorphCore" / "fractmorph" / "__init__.pyi"

# Each entry is a name within `fractmorph`. A class is followed by those of its members that are meant for users.
SECTIONS = {
    "Functions": [
        *("register", "apply", "jacobian", "evaluate", "register_batch", "compare", "evaluation.paired_test"),
        *("segment", "template", "motion_correct", "track", "train", "shipped_models"),
    ],
    "Results": [
        "Result fixed_to_moving moving_to_fixed warped warped_labels verdict warnings notes verified scores plan "
        "settings seconds save load",
        "evaluation.Scores segments landmarks jacobian warnings mean rows summary remarks write_metrics "
        "write_landmark_errors",
        "Cohort outcomes failed skipped",
        "evaluation.Comparison paired left_out warnings test write_table",
        "evaluation.PairedTest difference interval p",
        "Labelling labels agreement notes warnings structures save",
        "Template image notes warnings transform log_jacobian",
        "MotionCorrection corrected reference_to_frame motion doubtful_frames notes warnings table remarks save",
        "Tracking reference_to_frame frame_to_reference frame_labels volumes_ml ejection_fraction_pct end_diastole "
        "end_systole strain peak_strain segment_strain strain_maps notes warnings remarks save",
        "ModelCard summary",
    ],
    "Images and transforms": [
        "spatial.Transform then inverse map_points unmap_points matrix warp flattened to_sitk from_sitk linear",
        "spatial.Image array grid notes to_sitk",
        "spatial.Volume",
        "spatial.LabelMap values",
        "spatial.Segmentation segments layers mask flattened to_sitk",
        "spatial.Segment title",
        "spatial.Stack layers array frame_interval to_sitk",
        "spatial.Landmarks",
        "spatial.Grid shape spacing_mm index_to_world points",
    ],
    "Reading and writing": [
        *("io.from_array", "io.read_volume", "io.read_segmentation", "io.read_landmarks", "io.read_cine"),
        *("io.read_transform", "io.write_image", "io.write_segmentation", "io.write_landmarks", "io.write_transform"),
        "report.write_pair_report",
    ],
    "Networks": ["networks.build", "networks.frft"],
    "Errors": ["FractMorphError", "InputError", "Cancelled"],
}

INTRODUCTION = """\
# API reference

This page lists what Python programs can call. [The Python guide](python.md) shows how the parts fit together.
`help()` and editors show the same texts.

<!-- docs/make_api.py writes this page. Change the docstrings, and run it again. -->"""

STUB_START = '''\
# docs/make_api.py writes this file, for editors and type checkers. Change the functions or settings, and run it again.
"""{docstring}
"""

from collections.abc import Iterable
from typing import Any, Literal

from .files import PathLike
from .progress import CancelCallback, ProgressCallback
'''


def reference() -> str:
    blocks = [INTRODUCTION, "\n".join(_contents())]
    for title, entries in SECTIONS.items():
        blocks.append(f"## {title}")
        for entry in entries:
            name, *members = entry.split()
            described = _public(name)
            blocks.append(f"### {_heading(name)}")
            blocks += _of_class(described, members) if inspect.isclass(described) else _of_function(name, described)
    return "\n\n".join(blocks) + "\n"


def _public(name: str) -> Any:
    return operator.attrgetter(name)(fractmorph)


def _heading(name: str) -> str:
    """Anchors ignore case, so the word 'class' is what tells `Template` from `template`."""
    return f"class {name}" if inspect.isclass(_public(name)) else name


def _anchor(heading: str) -> str:
    return heading.lower().replace(".", "").replace(" ", "-")


def _contents() -> Iterator[str]:
    for title, entries in SECTIONS.items():
        names = [entry.split()[0] for entry in entries]
        links = (f"[`{name}`](#{_anchor(_heading(name))})" for name in names)
        yield f"- **{title}:** {', '.join(links)}"


def _of_function(name: str, function: Callable[..., Any]) -> Iterator[str]:
    text, sections = _split_docstring(_docstring(function))
    parameters = inspect.signature(function).parameters
    yield f"`fractmorph.{name}{_call(function, in_full='Args' not in sections)}`"
    yield text
    if "Args" in sections:
        meanings = _entries(sections["Args"])
        if list(meanings) != list(parameters):
            raise ValueError(f"The Args in the docstring of {name} are not its parameters, in their order.")
        rows = (f"| `{key}` | {_default(parameters[key])} | {meaning} |" for key, meaning in meanings.items())
        yield "\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *rows])
    if "Returns" in sections:
        yield f"**Returns:** {_one_line(sections['Returns'])}"
    for error, reason in _entries(sections.get("Raises", "")).items():
        yield f"**Raises `{error}`:** {reason}"


def _of_class(cls: type, members: list[str]) -> Iterator[str]:
    yield _docstring(cls)
    rows = []
    for name in members:
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, property | cached_property):
            rows.append(f"| `{name}` | {_one_line(_docstring(member, f'{cls.__name__}.{name}'))} |")
        elif inspect.isfunction(member) or isinstance(member, classmethod):
            method, owner = getattr(cls, name), f"{cls.__name__}." if isinstance(member, classmethod) else ""
            rows.append(f"| `{owner}{name}{_call(method, in_full=True)}` | {_one_line(_docstring(method))} |")
        else:
            rows.append(f"| `{name}` | {_one_line(_field_docstring(cls, name))} |")
    if rows:
        yield "\n".join(["| Member | Meaning |", "|---|---|", *rows])


def _docstring(described: Any, name: str = "") -> str:
    if not described.__doc__:
        raise ValueError(f"{name or described.__qualname__} is in the reference, so it needs a docstring.")
    return inspect.cleandoc(described.__doc__)


def _field_docstring(cls: type, name: str) -> str:
    """The string that follows a dataclass's field. Python does not keep it, so it is read from the source."""
    source = "".join(inspect.getsource(owner) for owner in cls.__mro__[:-1])
    match = re.search(rf'^    {name}: .*\n    ("""(?s:.*?)""")', source, re.MULTILINE)
    if not match:
        raise ValueError(f"{cls.__name__}.{name} is in the reference, so it needs a docstring.")
    return ast.literal_eval(match[1])


def _split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The opening text, and the sections that follow it, by title."""
    text, *rest = re.split(r"\n\n(Args|Returns|Raises):\n", docstring)
    return text, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(section: str) -> dict[str, str]:
    _, *rest = re.split(r"^    (\w+): ", section, flags=re.MULTILINE)
    return dict(zip(rest[::2], map(_one_line, rest[1::2]), strict=True))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _default(parameter: inspect.Parameter) -> str:
    return "required" if parameter.default is parameter.empty else f"`{parameter.default!r}`"


def _call(function: Callable[..., Any], *, in_full: bool) -> str:
    """Its parameters without their types. Unless it is `in_full`, dots stand for the keywords that a table lists."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not in_full:
            return f"({', '.join(words)}, ...)"
        is_plain = isinstance(parameter.default, str | int | float | None)
        if parameter.default is not parameter.empty:
            words.append(f"{name}={parameter.default!r}" if is_plain else f"{name}=...")
        elif name != "self":
            words.append(f"**{name}" if parameter.kind is parameter.VAR_KEYWORD else name)
    return f"({', '.join(words)})"


def stub() -> str:
    """Functions that take settings are spelt out. Every other name is imported from the module that defines it."""
    imports = [f"from . import {name} as {name}" for name in fractmorph._SUBMODULES]
    functions = []
    for name, module in fractmorph._MODULE_OF.items():
        public = getattr(fractmorph, name)
        if inspect.isfunction(public) and hasattr(public, "__signature__"):
            functions.append(_definition(public))
        else:
            imports.append(f"from .{module} import {name} as {name}")
    start = STUB_START.format(docstring=inspect.getdoc(fractmorph))
    return "\n\n".join([start + "\n".join(imports), *functions]) + "\n"


def _definition(function: Callable[..., Any]) -> str:
    signature, lines = inspect.signature(function), [f"def {function.__name__}("]
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "    *," not in lines:
            lines.append("    *,")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        lines.append(f"    {name}: {parameter.annotation}{default},")
    lines.append(f") -> {signature.return_annotation}:")
    lines.append(textwrap.indent(f'"""{_docstring(function)}\n"""', "    "))
    return "\n".join(lines)


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8", newline="\n")
    REFERENCE.write_text(reference(), encoding="utf-8", newline="\n")
