"""The command line in a process that cannot import any of the owner's code."""

from pathlib import Path

import ppml_hf

PACKAGE = Path(ppml_hf.__file__).parent
OWNERS = [".".join(folder.relative_to(PACKAGE.parent).parts) for folder in PACKAGE.rglob("owner")]
WITHOUT_OWNER = f"import sys; sys.modules.update(dict.fromkeys({OWNERS})); from ppml_hf.cli.app import main; main()"
