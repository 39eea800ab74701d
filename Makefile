PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
NEWEST_PYTHON ?= python3.13
NEWEST := .venv/newest
OLDEST := .venv/oldest

.PHONY: install demo demo-clinics space bench reference lint quick test test-oldest test-newest test-timm

install: $(READY)

# constraints.txt pins the torch that the project is tested with; pyproject.toml leaves users a range.
$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/ppml-hf demo

demo-clinics: $(READY)
	$(BIN)/ppml-hf demo-clinics

space: $(READY)
	$(BIN)/python space/app.py

bench: $(READY)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scale

reference: $(READY)
	$(BIN)/python -m tools.command_reference > docs/commands.md
	$(BIN)/python -m tools.python_reference > docs/python.md

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

quick: $(READY)
	$(PYTEST) -m "not slow and not network"

test: lint
	$(PYTEST)

# Every dependency at its lower bound. That torch brings CUDA, so this takes 7 GB.
test-oldest:
	test -x $(OLDEST)/bin/python || $(PYTHON) -m venv $(OLDEST)
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' | grep -v setuptools > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/bounds.txt --editable ".[dev]"
	$(OLDEST)/bin/python -m pytest -m "not network"

# A newer Python resolves a newer scikit-learn. Stored table models must answer alike under it, and need no torch.
test-newest:
	test -x $(NEWEST)/bin/python || $(NEWEST_PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet --upgrade --no-compile "scikit-learn>=1.10,<2" \
		cryptography filelock fsspec matplotlib msgspec pillow pyarrow pytest pyyaml safetensors
	$(NEWEST)/bin/python -m pytest --noconftest tests/models/test_stored_tables.py

# timm needs torchvision, which does not import beside the CPU build of torch that `install` pins. Its tests skip there.
test-timm:
	test -x .venv/timm/bin/python || $(PYTHON) -m venv .venv/timm
	.venv/timm/bin/python -m pip install --quiet --editable ".[timm]" hypothesis pytest
	.venv/timm/bin/python -m pytest tests/studies/test_encoders.py -k timm
