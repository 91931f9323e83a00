# Each target installs what it needs into $(VENV). ARGS goes to pytest or to the benchmark.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint format bench check-install clean
# Two runs of pip in one environment would collide.
.NOTPARALLEL:

demo: $(VENV)/.has-demo
	$(BIN)/python examples/doctor_visits.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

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

check-install: $(VENV)/.has-dev
	$(BIN)/python scripts/check_install.py

clean:
	rm -rf .venv build dist bench/results .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "fastad needs Python 3.11 or later. Name one: make PYTHON=python3.12 ..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
