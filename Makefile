PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint format test-live soak bench bench-pulse bench-stores pins

run: $(READY)
	$(BIN)/tollbook serve

# Tests of several nodes hold deadlines, so they get the machine to themselves.
test: $(READY)
	$(BIN)/pytest -q -n 2 --ignore tests/nodes
	$(BIN)/pytest -q tests/nodes

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

test-live: $(READY) .venv-live/ready .venv-agents/ready
	$(BIN)/pytest -q -m live

bench: $(READY) .venv-peers/ready
	$(BIN)/python -m benchmarks.gateway
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.streams

bench-pulse: $(READY)
	$(BIN)/python -m benchmarks.pulse
	$(BIN)/python -m benchmarks.pulse --remembered 1000000 accounts

bench-stores: $(READY)
	$(BIN)/python -m benchmarks.stores

soak: $(READY)
	$(BIN)/python -m tests.simulation --operations 1000000

# Rewrites constraints.txt from what is installed.
pins: $(READY)
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-live/ready:
	$(PYTHON) -m venv .venv-live
	.venv-live/bin/pip install --quiet torch==2.13.0 'transformers[serving]'
	touch $@

.venv-agents/ready:
	npm install --silent --prefix .venv-agents @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
	touch $@

.venv-peers/ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet hardcap==0.1.0
	touch $@
