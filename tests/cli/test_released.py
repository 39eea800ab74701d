"""Programs written against version 1 keep working. Never regenerate interface_v1.json."""

import importlib
import inspect
import json
from dataclasses import fields

import pytest

import ppml_hf
from ppml_hf.cli.app import app
from ppml_hf.cli.train_ppmd import train_ppmd
from ppml_hf.cli.train_sealed import train_sealed
from ppml_hf.provider.encrypted.settings import RunArguments
from ppml_hf.workflows.space.launch import launch
from tests.support.interface import commands
from tests.support.samples import STORED

RELEASED = json.loads((STORED / "interface_v1.json").read_text())


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_released_command_keeps_its_flags_and_defaults_and_requires_nothing_new(name):
    then, now = RELEASED["commands"][name], commands(app, train_ppmd, train_sealed)[name]
    assert then.keys() <= now.keys()
    assert all(now[flag] == default for flag, default in then.items() if default != "required")
    assert all(then.get(flag) == "required" for flag, default in now.items() if default == "required")


def test_the_recipe_keeps_its_settings():
    assert set(RELEASED["train_vit"]) <= {field.name for field in fields(RunArguments)}


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_released_function_keeps_its_arguments_in_their_places(name):
    call = launch if name == "launch" else getattr(ppml_hf, name)
    now = [f"{param.name}:{param.kind.name}" for param in inspect.signature(call).parameters.values()]
    positional = [param for param in RELEASED["signatures"][name] if "POSITIONAL" in param]
    assert now[: len(positional)] == positional and set(RELEASED["signatures"][name]) <= set(now)
    assert set(RELEASED["members"].get(name, ())) <= set(dir(call))


def test_the_released_names_and_modules_stay():
    assert set(RELEASED["names"]) <= set(ppml_hf.__all__) and issubclass(ppml_hf.PpmlError, ValueError)
    for name in ("train_vit", "train_ppmd", "train_sealed", "reproduce_table1"):
        source = inspect.getsource(importlib.import_module(f"ppml_hf.cli.{name}"))
        assert source.endswith('if __name__ == "__main__":\n    main()\n')
