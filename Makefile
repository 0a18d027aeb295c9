PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --editable

.PHONY: demo test lint bench constraints

demo: .venv/.core
	$(BIN)/tidewheel run examples/weather.py

# The stack tests mostly wait, so they get a process to themselves, beside one for each of two cores.
test: .venv/.dev
	@command -v node >/dev/null || echo "Node.js is not installed, so the tests of the AWS stack will be skipped."
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -rs $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tidewheel needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) . --compile-bytecode
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]' --compile-bytecode
	@touch $@ .venv/.core
