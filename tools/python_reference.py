"""The Python reference, docs/python.md, made from the docstrings of the names at the top of the package."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import ppml_hf
from ppml_hf.storage import cards

HEAD = """\
# Python reference

`make reference` writes this page from the docstrings, and the tests run every example. Each name is an attribute of
`ppml_hf`. The library prints nothing: it raises `PpmlError`, warns with `PpmlWarning`, and tells what it does to the
logger `ppml_hf`. To see those messages, call `logging.basicConfig(level=logging.INFO)`. The Hub's client and
`datasets` still draw their own progress bars, which `HF_HUB_DISABLE_PROGRESS_BARS=1` and
`HF_DATASETS_DISABLE_PROGRESS_BARS=1` turn off.

In the examples, `frame` is a DataFrame of 120 patients with the label `ill`, and `schema` is its schema. `pictures` is
a `Dataset` of 24 labelled pictures, and `key` is a `Key`. The folder `vit` holds a small ViT, `encrypted` those
pictures under `key`, and `model` a ViT that was fine-tuned on them. `url` is a server of `model` and of a table
model."""
LINE_WIDTH = 116  # of a signature, so that the page is no wider than the code
NAMES: list[str] = vars(ppml_hf)["__all__"]
# Other members of these classes serve the package itself.
MEMBERS = {
    "Key": ("generate", "load", "save", "id"),
    "Schema": ("declare", "as_public", "load", "save", "from_dict", "to_dict"),
    "TableModel": (
        "from_pretrained",
        "save_pretrained",
        "classes_",
        "predict",
        "predict_proba",
        "predict_survival",
        "score",
    ),
    "Evaluation": (
        "accuracy",
        "balanced_accuracy",
        "auc",
        "confusion",
        "per_class",
        "scores",
        "intervals",
        "to_dict",
        "save",
    ),
    "Ledger": ("accounts", "account", "set_budget", "give_up"),
    "Client": ("classify", "fetch_table_model", "predict", "describe", "close"),
}


def documented() -> Iterator[tuple[str, Any]]:
    """Each public name and member, with the object that carries its docstring."""
    for name in NAMES:
        yield name, (value := getattr(ppml_hf, name))
        for member in MEMBERS.get(name, ()):
            yield f"{name}.{member}", getattr(value, member)


def _call(name: str, value: Any) -> str:
    if isinstance(value, property | cached_property) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    if inspect.isclass(value) and "Args:" not in (value.__doc__ or ""):  # made by a function, not by its caller
        return ""
    signature, empty = inspect.signature(value), inspect.Parameter.empty
    shown = [
        parameter.replace(annotation=empty) for parameter in signature.parameters.values() if parameter.name != "self"
    ]
    line = f"{name}{signature.replace(parameters=shown, return_annotation=empty)}"
    line = re.sub(r"<Encoding\.\w+: ('\w+')>", r"\1", line)
    return "```text\n" + textwrap.fill(line, LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def _paragraphs(docstring: str) -> Iterator[str]:
    text, *parts = re.split(r"(?m)^(Args|Attributes|Returns|Raises|Example):\n", docstring)
    yield text.strip()
    for title, body in zip(parts[::2], map(textwrap.dedent, parts[1::2]), strict=True):
        if title == "Example":
            yield f"```pycon\n{body.strip()}\n```"
        elif title in ("Args", "Attributes"):
            entries = (" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n(?=\S)", body.strip()))
            rows = [(f"`{name}`", meaning.replace("|", "\\|")) for name, meaning in entries]
            yield cards.table(["argument" if title == "Args" else "attribute", "meaning"], rows)
        else:
            yield f"**{title}:** {body.strip()}"


def api_reference() -> str:
    docstrings = {name: (value, inspect.getdoc(value) or "") for name, value in documented()}
    index = [(f"[`{name}`](#{name.lower()})", " ".join(docstrings[name][1].split("\n\n")[0].split())) for name in NAMES]
    sections = [HEAD, cards.table(["name", "does"], index)]
    for name, (value, docstring) in docstrings.items():
        sections += [f"{'###' if '.' in name else '##'} {name}", _call(name, value), *_paragraphs(docstring)]
    return "\n\n".join(filter(None, sections))


if __name__ == "__main__":
    print(api_reference())
