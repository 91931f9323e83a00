# Each target installs what it needs into $(VENV). ARGS goes to pytest or to the benchmark.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all test-oldest test-onnx fuzz lint format bench gpu gpu-driver check-install clean
# Two runs of pip in one environment would collide.
.NOTPARALLEL:

demo: $(VENV)/.has-demo
	$(BIN)/python examples/doctor_visits.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "not slow" $(ARGS)

test-all: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

# The lower bounds of the required packages in pyproject.toml, as exact versions.
OLDEST = $(shell sed -n '/^dependencies/{s/.*\[//;s/[]",]//g;s/>=/==/g;p;}' pyproject.toml)

test-oldest:
	$(MAKE) test VENV=$(VENV)-oldest PINNED="$(OLDEST)"

test-onnx: $(VENV)/.has-test
	$(BIN)/python scripts/run_onnx_tests.py $(ARGS)

fuzz: $(VENV)/.has-test
	PYTHONPATH=tests $(BIN)/python -m random_programs $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench $(ARGS)

# The sample has each kind of reduction, scatter and scan, and so the barriers and atomics.
SANITIZED := $(BIN)/python -m pytest -q -m hardware tests/gpu/test_primitives.py \
	-k "reductions or scatters or scans"

gpu: gpu-driver $(VENV)/.has-test $(VENV)/.has-cuda
	$(BIN)/python -m bench.gpu --check
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m hardware tests/gpu
	@if command -v compute-sanitizer >/dev/null; then \
		for tool in memcheck racecheck; do \
			compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
				$(SANITIZED) || exit 1; \
		done; \
	else echo "compute-sanitizer is not on the PATH, so its checks are left out."; fi
	$(BIN)/python -m bench.gpu $(ARGS)

# This comes before the download of CUDA's libraries.
gpu-driver:
	@$(PYTHON) -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null || \
		{ echo "make gpu needs an NVIDIA GPU, and this machine has no driver for one."; exit 1; }

check-install: $(VENV)/.has-dev
	$(BIN)/python scripts/check_install.py

clean:
	rm -rf .venv* build dist bench/results .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "fastad needs Python 3.11 or later. Name one: make PYTHON=python3.12 ..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]" $(PINNED)
	@touch $@
