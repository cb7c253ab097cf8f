# Everything is installed under this folder, or for large downloads in ~/.cache/tenvoy.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
PY := $(VENV)/bin/python
# Cargo cannot reach make's job server through Python, and would warn of it.
CARGO := MAKEFLAGS= MFLAGS= PYO3_PYTHON=$(PY) $(PY) wasm/backend/rust_toolchain.py cargo
PYTEST := -m pytest -q -p no:cacheprovider
# A test that hangs ends the run with a traceback. This takes a thread, which Pyodide lacks.
CPYTEST := $(PYTEST) -o faulthandler_timeout=900 -o faulthandler_exit_on_timeout=true
ENGINE := .cargo/config.toml Cargo.toml Cargo.lock $(shell find rust wasm -name '*.rs' -o -name Cargo.toml)
# The tests whose results depend on the instruction set.
OTHER_TESTS := $(addprefix tests/,browser cli docs hosts pytorch stored support __pycache__)
KERNEL_TESTS := $(filter-out $(OTHER_TESTS),$(patsubst %/,%,$(wildcard tests/*/)))
# The tests of the kernels that use relaxed instructions.
RELAXED_TESTS := tests/array tests/image tests/math tests/ml tests/products tests/quantized

export PATH := $(VENV)/bin:$(PATH)
export TENVOY_TORCH_PYTHON ?= $(CURDIR)/tests/support/torch_python

.PHONY: demo search notebooks docs build setup models test lint lint-python lint-rust format dist check-dist
.PHONY: test-rust test-memory test-native test-levels test-wasmtime test-pyodide
.PHONY: test-plain-module test-arm-like

demo: build
	$(PY) examples/classify_digits.py

search: build .venv/.group-search
	$(PY) examples/semantic_search.py

notebooks: build setup
	$(PY) examples/notebooks/serve.py

# Any warning is an error.
docs: build .venv/.group-docs
	$(PY) -m sphinx -q -W --keep-going -E docs build/docs

build: .venv/.built

setup: .venv/.group-dev .venv/bin/node node_modules/.package-lock.json

.venv/.created:
	$(PYTHON) -m venv .venv
	$(PY) -m pip install -q uv
	@touch $@

.PRECIOUS: .venv/.group-%
.venv/.group-%: pyproject.toml .venv/.created
	$(PY) -m uv pip install -q --python $(PY) --group $*
	@touch $@

.venv/.built: $(ENGINE) .venv/.group-demo
	MAKEFLAGS= MFLAGS= $(PY) -m pip install -v --no-deps --no-build-isolation --editable .
	@touch $@

# Relaxed SIMD needs a recent Node.
.venv/bin/node: | .venv/.group-demo
	prefix=$$($(PY) wasm/backend/conda_forge.py nodejs=26) && \
		ln -sf "$$prefix/bin/npm" "$$prefix/bin/node" .venv/bin/

node_modules/.package-lock.json: package.json | .venv/bin/node
	$(VENV)/bin/npm install --no-package-lock --no-audit --no-fund --ignore-scripts --silent
	@touch $@

# Without the model hub, the tests that need it say so.
models: setup
	-cd tests && $(PY) -m support.models

test: build models
	$(MAKE) --jobs=2 --output-sync --keep-going \
		test-native test-pyodide test-wasmtime test-rust test-levels test-plain-module \
		test-arm-like test-memory

test-rust: .venv/.group-demo
	$(CARGO) test --quiet --locked --workspace --exclude tenvoy-native --exclude tenvoy-wasm

# The kernels' tester again, under valgrind. That hides AVX-512, so only `test-rust` reaches it.
test-memory: test-rust
	$(CARGO) test --quiet --locked --workspace --exclude tenvoy-native --exclude tenvoy-wasm \
		--test against_scalars --config "target.'cfg(unix)'.runner = \
		'valgrind --quiet --trace-children=yes --partial-loads-ok=no --error-exitcode=1'"

test-native: build setup
	TENVOY_DEVICE=native $(PY) $(CPYTEST)

test-levels: build setup
	levels=$$($(PY) tests/support/lower_levels.py) && for level in $$levels; do \
		TENVOY_DEVICE=native TENVOY_SIMD=$$level $(PY) $(CPYTEST) --audit $(KERNEL_TESTS) || exit; done

test-wasmtime: build setup
	TENVOY_DEVICE=wasm $(PY) $(CPYTEST)

test-pyodide: build setup
	$(PY) tests/support/in_pyodide.py $(PYTEST)

test-plain-module: build setup
	TENVOY_SIMD=simd128 $(PY) tests/support/in_pyodide.py $(PYTEST) $(RELAXED_TESTS)

# Relaxed SIMD with the results that it has on Arm.
test-arm-like: build setup
	TENVOY_DEVICE=wasm TENVOY_SIMD=relaxed-deterministic $(PY) $(CPYTEST) $(RELAXED_TESTS)

lint: lint-python lint-rust

lint-python: .venv/.group-dev
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy
	PYTHONPATH=python lint-imports --no-cache

lint-rust: .venv/.group-demo
	$(CARGO) fmt --check
	$(CARGO) clippy --quiet --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --quiet --locked --package tenvoy-wasm --target wasm32-unknown-unknown -- -D warnings

format: .venv/.group-dev
	$(PY) -m ruff check --fix-only
	$(PY) -m ruff format
	$(CARGO) fmt

dist: build .venv/.group-dev
	rm -rf dist
	$(PY) -m build --no-isolation --sdist --wheel
	$(PY) -m build --no-isolation --wheel --config-setting pure=true

check-dist: dist
	tests/packages.sh
