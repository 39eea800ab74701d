"""The command reference, docs/commands.md, made from the commands themselves."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from typer import Typer
from typer.main import get_command

from ppml_hf.cli.app import app
from ppml_hf.cli.train_ppmd import train_ppmd
from ppml_hf.encrypted.provider.settings import DEFAULTS, RunArguments
from ppml_hf.storage import cards

HEAD = """\
# Commands

`make reference` writes this page from the code. A mistake ends any command with a non-zero status and its cause on
standard error. From an installed copy, `python -m ppml_hf.cli.NAME` stands for `python recipes/NAME.py`, and
`ppml-hf serve` for `python space/app.py`."""
TRAIN_VIT = """\
## accelerate launch recipes/train_vit.py [CONFIG.yaml]

Fine-tune a ViT. It takes no key. Flags win over the config, and both take every field of `TrainingArguments`. With
neither a config nor a dataset it runs the demo. The same command resumes a stopped run."""
TABLE1 = """\
## python recipes/reproduce_table1.py CONFIG.yaml --output_dir DIR [--repeats N] [--rows ROW...]

Train and audit the settings of Horio, Nishikawa and Kiya's Table I on a plain `--dataset`, and write `results.json`
and the exhibits. It takes the flags of `train_vit.py`, and goes on where it stopped. `--rows` picks among `196-768`
(plain), `196-0`, `120-500`, `0-768`, `60-350`, `0-0` and `0-0-adapted`. Each finished run leaves a small file in
`DIR/rows`, with no key in it. Copy those files together to merge the work of several machines."""


def _sections(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word in command.list_commands(None):
            yield from _sections(f"{name} {word}", command.commands[word])
    else:
        arguments = [param.metavar for param in command.params if param.param_type_name == "argument"]
        yield f"## {' '.join([name, *arguments])}\n\n{command.help}"
        if rows := [_row(param) for param in command.params]:
            yield cards.table(["", "meaning", "default"], rows)


def _row(param: Any) -> tuple[str, str, str]:
    flags = " / ".join([*param.opts, *param.secondary_opts]) if param.param_type_name == "option" else param.metavar
    default = param.show_default if isinstance(param.show_default, str) else param.default or ""
    return f"`{flags}`", param.help or "", "required" if param.required else str(default)


def reference() -> str:
    sections = [HEAD, *_sections("ppml-hf", get_command(app))]
    script = Typer(add_completion=False)
    script.command()(train_ppmd)
    sections += _sections("python recipes/train_ppmd.py", get_command(script))
    flags = [(f"`--{field.name}`", field.metadata["help"], field.default or "") for field in fields(RunArguments)]
    changed = ", ".join(f"`{name}: {value}`" for name, value in DEFAULTS.items())
    sections += [TRAIN_VIT, cards.table(["", "meaning", "default"], flags), f"Its other defaults: {changed}.", TABLE1]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())
