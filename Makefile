PYTHON ?= python3
BIN := .venv/bin
# vLLM needs older versions of some packages, so an environment that has it keeps to pins of its own.
ifeq ($(wildcard $(BIN)/vllm)$(filter setup-gpu,$(MAKECMDGOALS)),)
PINS := constraints.txt
EXTRAS := [dev]
INSTALLED := .venv/.installed
else
PINS := constraints-gpu.txt
EXTRAS := [dev,gpu]
INSTALLED := .venv/.installed-gpu
endif
INSTALL := install --quiet --constraint $(PINS) --editable '.$(EXTRAS)'
RESOLVE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate
QUESTION ?= Should a five-person startup split its monolith into microservices?

# Tests start many processes, and each would compile the same files again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup setup-gpu demo serve test test-slow bench lint pins check-pins

setup setup-gpu: $(INSTALLED)

$(INSTALLED): pyproject.toml $(PINS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@# uv is several times quicker, but only pip knows of an index set in pip's own configuration.
	{ $(BIN)/pip install --quiet --constraint $(PINS) uv && $(BIN)/uv pip $(INSTALL) --python .venv --compile-bytecode; } \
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

# About 13 minutes on 2 cores. docs/performance.md lists the parts, and those that are opt-in.
bench: setup
	$(BIN)/python -m benchmarks.load $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: setup
	$(RESOLVE) --output-file constraints.txt pyproject.toml
	$(RESOLVE) --extra gpu --output-file constraints-gpu.txt pyproject.toml

# Only resolves: installing vLLM takes 9 GB.
check-pins: setup
	$(RESOLVE) --extra gpu --constraint constraints-gpu.txt pyproject.toml >/dev/null
