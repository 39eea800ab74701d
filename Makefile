PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo space bench reference lint test

install: $(READY)

# constraints.txt pins the torch that the project is tested with; pyproject.toml leaves users a range.
$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/ppml-hf demo

space: $(READY)
	$(BIN)/python space/app.py

bench: $(READY)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scale

reference: $(READY)
	$(BIN)/python -m ppml_hf.cli.reference > docs/commands.md

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest
