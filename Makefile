PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
# A file at a time, in the order that tests/conftest.py gives.
PARALLEL := -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: run test oldest lint wheel upgrade chaos cluster bench

run: .venv/installed
	@exec $(BIN)/checkpoints serve --demo --port $(PORT)

# Everything runs on SQLite. PostgreSQL then gets the tests where the database can make a
# difference, or with TEST_ALL=1 all that use one. They start hundreds of processes, so bytecode is
# kept even where PYTHONDONTWRITEBYTECODE is set, and plugins that no test uses are left out.
test: export PYTHONDONTWRITEBYTECODE :=
test: export PYTEST_ADDOPTS += -p no:anyio -p no:langsmith_plugin
test: .venv/installed-test
	$(BIN)/pytest $(PARALLEL)
	TEST_DATABASE=postgres $(BIN)/pytest $(PARALLEL) -m "both_databases$(if $(TEST_ALL), or database)"

# The file readers' tests, on the oldest chardet and openpyxl that pyproject.toml allows. These go
# in a folder of their own, ahead of the versions that everything else uses.
oldest: .venv/installed-test
	rm -rf .venv/oldest
	$(BIN)/pip install --quiet --no-deps --target .venv/oldest \
		$$(sed -nE 's/^ *"(chardet|openpyxl)>=([0-9.]+).*/\1==\2/p' pyproject.toml)
	test -d .venv/oldest/chardet && test -d .venv/oldest/openpyxl
	PYTHONPATH=$(CURDIR)/.venv/oldest $(BIN)/pytest -q tests/runs/files

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/djlint --check --quiet templates checkpoints_site/templates
	CHECKPOINTS_HOME=.venv/lint-home $(BIN)/mypy

wheel: $(BIN)/pip
	$(BIN)/python -m tests.wheel $(ARGS)

upgrade: .venv/installed-test
	$(BIN)/python -m tests.upgrade $(ARGS)

chaos: .venv/installed-test
	$(BIN)/python -m tests.chaos postgres $(ARGS)
	$(BIN)/python -m tests.chaos sqlite $(ARGS)

cluster: .venv/installed-test
	$(BIN)/python -m tests.cluster $(ARGS)

bench: .venv/installed-bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Checkpoints needs Python 3.11 or newer. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
