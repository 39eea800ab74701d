"""A folder that a Hugging Face Space runs as it is."""

import shutil
from importlib import metadata
from pathlib import Path

import ppml_hf
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.tables import model as table_model
from ppml_hf.privacy import protection
from ppml_hf.storage import cards, layouts
from ppml_hf.storage.hub.checks import check_folder
from ppml_hf.storage.locations import is_hub_id
from ppml_hf.storage.outputs import staged

LAYOUTS = {"model": layouts.PICTURE_MODEL, "table_model": table_model.LAYOUT}
APP = '''"""The ppml-hf app. For a private one, set the secret PPML_HF_AUTH to user:password."""

import os
from pathlib import Path

from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.workflows.space.launch import launch

os.chdir(Path(__file__).parent)
keep_freed_memory()
on_the_hub = "SPACE_ID" in os.environ  # there, the Space's visibility says who may reach it
launch({model!r}, {table_model!r}, os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"), no_login=on_the_hub)
'''


def assemble(
    out: Path, model: str | None, table_model: str | None, allow_adapted: bool = False, overwrite: bool = False
) -> None:
    """A Space installs its requirements before it has the repository, so the package lies beside app.py."""
    sources = {"model": model, "table_model": table_model}
    local = {name: check_folder(Path(s), allow_adapted) for name, s in sources.items() if s and not is_hub_id(s)}
    for name, upload in local.items():
        if upload.layout is not LAYOUTS[name]:
            raise PpmlError(
                f"{upload.folder} is {upload.layout.name}, but {argument(name)} takes {LAYOUTS[name].name}."
            )
    package = Path(ppml_hf.__file__).parent
    with staged(out, layouts.SPACE, overwrite, [package, *filter(None, sources.values())]) as folder:
        shutil.copytree(package, folder / "ppml_hf", ignore=shutil.ignore_patterns("__pycache__"))
        for name, upload in local.items():
            for file in upload.files:
                (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(upload.folder / file, folder / name / file)
        (folder / "app.py").write_text(APP.format(**sources | {name: name for name in local}), encoding="utf-8")
        needs = [line for line in metadata.requires("ppml-hf") or () if "extra ==" not in line]
        (folder / "requirements.txt").write_text("\n".join(needs) + "\n", encoding="utf-8")
        settings = {"sdk": "gradio", "sdk_version": metadata.version("gradio"), "python_version": "3.11"}
        front = {"title": "ppml-hf", **settings, "app_file": "app.py", "license": "apache-2.0"}
        caveats = [upload.caveat for upload in local.values()] or [protection.PICTURES]
        cards.write_card(folder, front, "# ppml-hf", "A web page and a query API for protected data.", *caveats)
