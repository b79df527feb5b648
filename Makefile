VENV := .venv
PEERS := .venv-peers
BIN := $(VENV)/bin

# Ray has no release for Python 3.15.
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python $(IS_SUPPORTED) 2>/dev/null && echo $$python && break; done)

# The torch that the reference curves were recorded with. Any release from 2.6 on also works.
TORCH ?= torch==2.13.0
# On Linux, PyPI's torch brings several GB of CUDA. A Slurm login node needs it, with no card itself.
CUDA ?= $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null \
	&& ! command -v sbatch >/dev/null && echo no || echo yes)

# A file's tests share their servers. In the files' own order, the slow ones come first.
SIDE_BY_SIDE ?= --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: ablation test test-fast test-gpu lint benchmark

ablation: $(VENV)/.installed
	$(BIN)/python -m study.run ablation $(ARGS)

test: $(VENV)/.installed
	$(BIN)/python -m pytest $(SIDE_BY_SIDE) $(ARGS)

test-fast: $(VENV)/.installed
	$(BIN)/python -m pytest -m 'not gpu and not slow' $(ARGS)

test-gpu: $(VENV)/.installed
	@$(BIN)/python -c 'import sys; from trainables.host.device import try_card; sys.exit(try_card().problem)'
	$(BIN)/python -m pytest -m gpu $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m benchmarks.compare --peers $(PEERS)/bin/python $(ARGS)

# Makes the environment $(1), unless a usable one is there. Without CUDA it looks for torch's CPU
# build in pip's own sources, and then lets uv fetch it. If both fail, the default build serves.
define environment
	@$(1)/bin/python $(IS_SUPPORTED) 2>/dev/null && $(1)/bin/python -m pip --version >/dev/null || { \
		$(or $(PYTHON),false) $(IS_SUPPORTED) \
		|| { echo 'error: this needs Python 3.11 to 3.14; name one with PYTHON=...' >&2; exit 1; }; \
		$(or $(PYTHON),false) -m venv --clear $(1); }
	@[ $(CUDA) = yes ] || $(1)/bin/python -m pip show --quiet torch 2>/dev/null \
		|| $(1)/bin/python -m pip install --quiet --no-deps '$(TORCH)+cpu' 2>/dev/null \
		|| { $(1)/bin/python -m pip install --quiet uv && $(1)/bin/uv pip install --quiet \
			--python $(1)/bin/python --torch-backend cpu --no-deps '$(TORCH)'; } \
		|| echo "found no CPU build of $(TORCH), so the default build is installed"
endef

$(PEERS)/.installed: benchmarks/peers.txt
	$(call environment,$(PEERS))
	$(PEERS)/bin/python -m pip install --quiet '$(TORCH)' --requirement $<
	$(PEERS)/bin/python -m pip install --quiet --no-deps recbole==1.2.1
	touch $@

$(VENV)/.installed: pyproject.toml
	$(call environment,$(VENV))
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@
