PYTHON ?= python3
BIN := .venv/bin
# The tested release. Give TORCH=torch for the newest, or install your own build into .venv first.
TORCH ?= torch==2.13.0
TESTS ?= not slow

.PHONY: demo docs test test-all install

demo: install
	$(BIN)/python demo/demo.py

test: .venv/dev-installed docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal -m "$(TESTS)"

docs: .venv/dev-installed
	$(BIN)/mkdocs build --strict

test-all:
	$(MAKE) test TESTS=

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -c "import torch" 2>/dev/null || $(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
