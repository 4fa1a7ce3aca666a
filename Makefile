# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
SLICER_CORE ?= 5.13.31053.0
SLICER_CORE_FOLDER ?= build/slicer-core-$(SLICER_CORE)

.PHONY: demo test test-other-slicer package

demo: .venv/product
	$(BIN)/fractmorph demo -o demo

test: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal Testing/core
	$(BIN)/pytest --ignore Testing/core

# The module's tests again, on the libraries of another version of Slicer, which hide those in .venv.
test-other-slicer: .venv/development $(SLICER_CORE_FOLDER)
	PYTHONPATH="$(abspath $(SLICER_CORE_FOLDER)):$$PYTHONPATH" $(BIN)/pytest --ignore Testing/core

package:
	$(PYTHON) Resources/package.py

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/development: .venv/product
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

$(SLICER_CORE_FOLDER): | .venv/development
	$(BIN)/python -m pip install --quiet --no-compile --target $@ slicer-core==$(SLICER_CORE)
