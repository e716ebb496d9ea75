PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := pytest -n 3 --dist loadfile --no-loadscope-reorder
COMPILE := $(BIN)/uv pip compile --python-version 3.11 --quiet --no-header --no-annotate

# What `make lowest` and `make newest` run: the tests of agents and of codecs. For all: make lowest TESTS=tests
TESTS ?= tests/agents tests/bad_input/test_messages.py tests/formats/test_format_1.py tests/formats/test_format_2.py tests/formats/test_histories.py tests/test_secrecy.py
NEIGHBOURS := pydantic-ai 'pydantic-ai-slim[google,anthropic,bedrock]' litellm langchain-openai logfire

.PHONY: bench chaos soak upgrade demo test test-slow lowest newest neighbours lint format constraints

demo: $(VENV)/.for-demo
	@$(BIN)/turnkeep demo

test: $(VENV)/.for-tests
	$(BIN)/$(PYTEST) -m 'not slow and not scale'

test-slow: $(VENV)/.for-tests
	$(BIN)/$(PYTEST) -m 'slow and not scale'

lowest: VERSIONS := --constraint constraints-lowest.txt
newest: VERSIONS := --upgrade
lowest newest: $(VENV)/.for-tests
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/$@
	$(BIN)/uv pip install --quiet --exact --python $(VENV)/$@ $(VERSIONS) --editable '.[dev]'
	$(VENV)/$@/bin/$(PYTEST) $(TESTS)

# Each at its newest, which is pinned first, or the resolver would go back to a version that fits.
neighbours: $(VENV)/.for-tests
	@set -e; for package in $(NEIGHBOURS); do \
		newest=$$(echo "$$package" | $(COMPILE) --no-deps --no-strip-extras -); \
		echo "$$newest" | $(COMPILE) pyproject.toml --extra all - >/dev/null; \
		echo "$$newest resolves beside turnkeep"; \
	done

bench: $(VENV)/.for-bench
	$(BIN)/python -m benchmarks $(PARTS)

soak: $(VENV)/.for-tests
	$(BIN)/python -m soak $(CASES) --scale $(or $(SCALE),1)

upgrade: $(VENV)/.for-tests
	$(BIN)/python -m soak.upgrade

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
# constraints-lowest.txt has each dependency at its floor, and the rest as near to constraints.txt as those allow.
constraints: $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(COMPILE) pyproject.toml --extra bench --universal --output-file constraints.txt
	cp constraints.txt constraints-lowest.txt
	$(COMPILE) pyproject.toml --extra all --resolution lowest-direct --no-deps --upgrade --output-file $(VENV)/floors.txt
	$(COMPILE) pyproject.toml --extra dev --constraint $(VENV)/floors.txt --output-file constraints-lowest.txt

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
