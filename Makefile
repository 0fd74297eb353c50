# Needs Python 3.11 or later. Everything else is installed into .tools/ and .venv/.
PYTHON ?= python3
UV := .tools/uv/bin/uv
# uv would rebuild an existing .venv if it were told of another interpreter.
INTERPRETER := $(if $(wildcard .venv/bin/python),,--python $(PYTHON))
SYNC := $(UV) sync --quiet --locked --inexact --system-certs $(INTERPRETER)
BIN := .venv/bin

unexport PYTHONDONTWRITEBYTECODE
export UV_PROJECT_ENVIRONMENT := .venv
export UV_CACHE_DIR ?= $(CURDIR)/.tools/cache
unexport VIRTUAL_ENV

.PHONY: demo test lint bench chaos develop

demo: $(UV)
	$(SYNC) --no-dev
	$(BIN)/tpf run config/csv-payments/pipeline.yaml
	@echo; echo "The results are in config/csv-payments/outbox:"
	@head -n 20 config/csv-payments/outbox/*.out

test: develop
	$(BIN)/pytest -n 2 $(ARGS)

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(UV)
	$(SYNC) --all-extras --group bench
	$(BIN)/python -m bench $(ARGS)

chaos: develop
	$(BIN)/python -m bench.chaos $(ARGS)

develop: $(UV)
	$(SYNC) --all-extras

# Debian's Python cannot put pip into a venv without python3-venv, but may have a pip of its own.
$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tpf needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing uv into .tools/uv"
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(PYTHON) -m venv .tools/uv && .tools/uv/bin/python -m pip install --quiet 'uv>=0.14'; \
	else \
		$(PYTHON) -m pip install --quiet --upgrade --target .tools/uv 'uv>=0.14' || \
		{ echo "This Python has no pip. On Debian or Ubuntu: apt install python3-venv" >&2; exit 1; }; \
	fi
