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

# Installs the oldest version that pyproject.toml allows of each dependency that users get, and runs
# the tests that lean most on them. ARGS names other tests.
oldest: export PYTHONDONTWRITEBYTECODE :=
oldest: ARGS = tests/runs/files tests/runs/providers tests/runs/agents tests/runs/api tests/runs/alerts
oldest: $(BIN)/pip
	$(BIN)/python -m venv --clear .venv/oldest
	sed -n '/^dependencies/,/^testing/p' pyproject.toml | grep -o '"[^"]*>=[0-9.]*' \
		| sed 's/"//; s/\[.*\]//; s/>=/==/' > .venv/oldest/bounds.txt
	.venv/oldest/bin/pip install --quiet --constraint .venv/oldest/bounds.txt --editable '.[test]'
	.venv/oldest/bin/pytest -q -p no:anyio $(PARALLEL) $(ARGS)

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
