PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint build

demo: $(VENV)/demo.ready build
	$(BIN)/python examples/demo.py

test: $(VENV)/test.ready build
	cargo test
	$(BIN)/pytest -q

lint: $(VENV)/lint.ready
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	cargo clippy --all-targets --features python -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# A release build, installed in place.
build: $(VENV)/demo.ready
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"

# Installs one dependency group of pyproject.toml.
$(VENV)/%.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --group $*
	touch $@
