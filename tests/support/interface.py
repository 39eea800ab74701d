"""The commands' arguments, flags and defaults, as data."""

from typer import Typer
from typer.main import get_command


def _leaves(name, command):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _leaves(f"{name} {word}", inner)


def commands(app, *recipes):
    found = list(_leaves("ppml-hf", get_command(app)))
    for recipe in recipes:
        script = Typer(add_completion=False)
        script.command()(recipe)
        found.append((recipe.__name__, get_command(script)))
    return {name: _parameters(command) for name, command in found}


def _parameters(command):
    """By flag, or by place for a positional argument."""
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    names = {
        flag: param for param in command.params if param not in arguments for flag in param.opts + param.secondary_opts
    }
    named = {str(place): param for place, param in enumerate(arguments)} | names
    return {name: "required" if param.required else str(param.default) for name, param in named.items()}
