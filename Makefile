# Each target sets up .venv for itself, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench setup

demo: setup
	$(BIN)/bindprobe replay --examples --report reports

test: setup
	$(BIN)/pytest -n auto --maxprocesses 8 -ra $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt hatch_build.py $(shell find harness -name "*.[ch]")
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bindprobe needs Python 3.11 or later: name one with PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
