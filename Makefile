PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable

.PHONY: chat test lint bench servers clients pins

chat: .venv/.chat
	@$(BIN)/hafiza chat $(ARGS)

test: .venv/.dev servers clients
	@$(BIN)/python -m compileall -q src  # many tests start a process
	$(BIN)/pytest -q -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# DATA is the folder of public data sets that docs/benchmarks.md lists. ONLY names some of the benchmarks.
bench: .venv/.dev servers $(addsuffix /.installed,.peers-gptcache .peers-litellm .peers-sqlalchemy)
	$(BIN)/python -m compileall -q src  # as an installed package is
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ONLY)

.peers-%/.installed: benchmarks/peers-%.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --requirement $<
	@touch $@

# Tests start these servers themselves. Without them, their tests are skipped and say so.
servers:
	@if [ ! -x .servers/bin/postgres ] && command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/.servers" -c conda-forge \
			'postgresql=18' 'pgvector=0.8' 'redis-server=8' docker-compose; fi
	@if [ ! -x .servers-llama/bin/llama-server ] && command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/.servers-llama" -c conda-forge 'llama.cpp=*=cpu*'; fi

clients:
	@if [ ! examples/node_modules/.installed -nt examples/package.json ] && command -v npm >/dev/null; then \
		cd examples && npm install --silent --no-package-lock --no-audit --no-fund && touch node_modules/.installed; fi

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--python-version 3.11 --output-file constraints.txt pyproject.toml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.chat: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Hafiza into .venv" >&2
	@$(INSTALL) '.[local]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@
