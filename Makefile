PYTHON ?= python3
VENV := .venv
PEERS := .venv-peers
BIN := $(VENV)/bin
# The torch that the reference curves were recorded with. Any release from 2.6 on also works.
TORCH ?= torch==2.13.0

.PHONY: ablation test test-fast test-gpu lint benchmark

ablation: $(VENV)/.installed
	$(BIN)/python -m study.run ablation $(ARGS)

test: $(VENV)/.installed
	$(BIN)/python -m pytest $(ARGS)

test-fast: $(VENV)/.installed
	$(BIN)/python -m pytest -m 'not gpu and not slow' $(ARGS)

test-gpu: $(VENV)/.installed
	$(BIN)/python -m pytest -m gpu $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m benchmarks.compare --peers $(PEERS)/bin/python $(ARGS)

$(PEERS)/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet '$(TORCH)' --requirement $<
	$(PEERS)/bin/python -m pip install --quiet --no-deps recbole==1.2.1
	touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@
