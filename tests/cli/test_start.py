import pytest

from tests.support.samples import python

SCRIPT = """
import sys
from ppml_hf.cli.app import main
for line in sys.argv[1:]:
    sys.argv = ["ppml-hf", *line.split()]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, line
print("loaded:", [name for name in ("numpy", "torch", "gradio") if name in sys.modules])
"""


@pytest.mark.slow
def test_help_and_keygen_load_no_heavy_library():
    assert "loaded: []" in python("-c", SCRIPT, "--help", "table sanitize --help", "keygen k")


def test_an_owners_commands_load_neither_torch_nor_gradio(world, clinics):
    table = clinics / "clinic0.csv"
    commands = [
        f"encrypt {world / 'plain'} out --key {world / 'owner.key'}",
        f"decrypt out back --key {world / 'owner.key'}",
        f"encrypt back again --key {world / 'owner.key'}",
        f"table plan {table} s.yaml --label ill",
        f"table sanitize {table} release --schema {clinics / 'schema.yaml'} --epsilon 1",
        f"table predict {table} --model {clinics / 'model'} --classifier svm",
    ]
    assert "loaded: ['numpy']" in python("-c", SCRIPT, *commands)
