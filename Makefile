PYTHON ?= python3
BIN := .venv/bin
INSTALL := install --quiet --constraint constraints.txt --editable '.[dev]'
QUESTION ?= Should a five-person startup split its monolith into microservices?

# Tests start many processes, and each would compile the same files again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo serve test test-slow bench lint pins

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@# uv is several times quicker, but only pip knows of an index set in pip's own configuration.
	{ $(BIN)/pip install --quiet --constraint constraints.txt uv && $(BIN)/uv pip $(INSTALL) --python .venv --compile-bytecode; } \
		|| $(BIN)/pip $(INSTALL)
	touch $@

demo: setup
	$(BIN)/innerpond ask "$(QUESTION)" </dev/null

serve: setup
	exec $(BIN)/innerpond serve $(ARGS)

test: setup
ifdef ARGS
	$(BIN)/python -m tests.fetch_models
	tests/offline $(BIN)/pytest $(ARGS)
else
	tests/offline $(BIN)/pytest --numprocesses 2 --ignore tests/models -m 'not slow'
endif

test-slow: setup
	$(BIN)/python -m tests.fetch_models
	tests/offline $(BIN)/pytest --numprocesses 2 --ignore tests/models -m slow
	@# Alone, since llama.cpp is many times slower when it shares its cores.
	tests/offline $(BIN)/pytest tests/models

bench: setup
	$(BIN)/python -m benchmarks.load $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml
