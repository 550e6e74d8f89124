PYTHON ?= python3.15
PEER_PYTHON ?= 3.14
BIN := .venv/bin
UV_VERSION := 0.14.0
SYNC := UV_PROJECT_ENVIRONMENT=.venv $(BIN)/uv sync --frozen --inexact --compile-bytecode --quiet --python $(BIN)/python
# ARGS that choose tests get all that they choose, one at a time: slow tests measure and wait.
CHOSEN = $(findstring tests,$(ARGS))$(filter -m% --installs --rounds%,$(ARGS))
QUICK := -m "not slow" --numprocesses 2 --dist loadfile

.PHONY: run install test lint bench

run: $(BIN)/uv
	$(SYNC) --no-dev
	$(BIN)/leastwise serve $(ARGS)

install: $(BIN)/uv
	$(SYNC) --all-extras

test: install
	$(BIN)/pytest $(if $(CHOSEN),,$(QUICK)) $(ARGS)

lint: install
	$(BIN)/uv lock --check --quiet
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# MLServer, glum and pyfixest have no builds for Python 3.15, so they get their own environments.
bench: .tools/mlserver .tools/peers
	$(SYNC) --all-extras --group bench
	$(BIN)/python -m benchmarks.fitting
	$(BIN)/python -m benchmarks.models
	$(BIN)/python -m benchmarks.serving

.tools/mlserver: | $(BIN)/uv
	$(BIN)/uv venv --quiet --no-project --python $(PEER_PYTHON) $@
	$(BIN)/uv pip install --quiet --no-config --python $@ mlserver==1.7.1 mlserver-sklearn==1.7.1 || (rm -r $@; false)

.tools/peers: | $(BIN)/uv
	$(BIN)/uv venv --quiet --no-project --python $(PEER_PYTHON) $@
	$(BIN)/uv pip install --quiet --no-config --python $@ glum==3.4.1 pyfixest==0.60.0 pyarrow || (rm -r $@; false)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)
