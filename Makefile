PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Linked against the system's C library, a wheel would need one at least as new.
# Zig links against glibc 2.17.
ifeq ($(shell uname),Linux)
PORTABLE ?= --zig --compatibility manylinux2014
endif

.PHONY: demo test lint build wheel arm bench quality compat

demo: build
	$(BIN)/python examples/demo.py

test: $(VENV)/test.ready build
	cargo test
	$(BIN)/pytest -q

lint: $(VENV)/lint.ready build
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	cargo clippy --all-targets --features python -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/stubtest calibre._core --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist.txt

# A release build, installed in place. maturin refuses to choose between two environments.
build: $(VENV)/demo.ready
	env -u CONDA_PREFIX VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/maturin develop --release

# RUSTFLAGS is dropped, since a target-cpu in it would tie the wheel to this processor.
wheel: $(VENV)/wheel.ready
	env -u RUSTFLAGS PATH="$(abspath $(BIN)):$$PATH" maturin build --release --locked $(PORTABLE) --out dist
	$(BIN)/maturin sdist --out dist

arm: $(VENV)/wheel.ready build
	VENV=$(VENV) bash .ci/check-arm

bench: $(VENV)/test.ready build
	$(BIN)/python benches/run.py $(ARGS)

quality: $(VENV)/test.ready build
	$(BIN)/python benches/quality.py $(ARGS)
	$(BIN)/python benches/designs.py
	$(BIN)/python benches/alarms.py
	$(BIN)/python benches/censoring.py

compat: $(VENV)/test.ready build
	$(BIN)/python benches/compat.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs one dependency group of pyproject.toml.
$(VENV)/%.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q --group $*
	touch $@
