PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: bench chaos demo test lint format constraints

demo: $(VENV)/.for-demo
	@$(BIN)/turnkeep demo

test: $(VENV)/.for-tests
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

bench: $(VENV)/.for-bench
	$(BIN)/python -m benchmarks $(PARTS)

chaos: $(VENV)/.for-tests
	$(BIN)/python -m chaos --seed $(or $(SEED),1)

lint: $(VENV)/.for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.for-tests
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Pins whatever pyproject.toml newly needs. Delete a line of constraints.txt first to upgrade that package.
constraints: $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra bench --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("turnkeep needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.for-demo: EXTRA := all
$(VENV)/.for-tests: EXTRA := dev
$(VENV)/.for-bench: EXTRA := bench
$(VENV)/.for-demo $(VENV)/.for-tests $(VENV)/.for-bench: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing turnkeep into $(VENV). The first time takes a minute.'
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$(EXTRA)]'
	@touch $@
