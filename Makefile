PYTHON ?= python3
PYTEST_ARGS ?= --numprocesses auto --maxprocesses 8
BIN := .venv/bin

.PHONY: demo test lint docs stubs

demo: .venv/.has-models
	$(BIN)/lissom embed examples/texts.txt -o embeddings.npy
	$(BIN)/python examples/nearest.py examples/texts.txt embeddings.npy

test: .venv/.has-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: .venv/.has-models .venv/.has-lint docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.has-docs
	$(BIN)/mkdocs build --strict

stubs: .venv/.has-lint
	$(BIN)/python tools/write_stubs.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml, so that the demo does not wait for PyTorch.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@
