PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-slurm lint

demo: .venv/installed
	$(BIN)/boutline demo -o boutline-demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs root, and the packages that tests/with-slurm names.
test-slurm: .venv/installed
	tests/with-slurm $(BIN)/pytest -m slurm

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
