PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-slow lint clean

demo: .venv/.runtime
	$(BIN)/offenv demo

test: .venv/.dev
	$(BIN)/pytest -n 2

test-all: .venv/.dev-torch
	$(MAKE) test

test-slow: .venv/.dev
	$(BIN)/pytest -n 2 -m slow

# pyright needs PyTorch's types.
lint: .venv/.dev-torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

clean:
	rm -rf .venv .pytest_cache .ruff_cache .import_linter_cache dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime

.venv/.dev-torch: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable ".[dev-torch]"
	touch $@
