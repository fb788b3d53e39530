PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLE := facts/examples/classifier.onnxtxt

.PHONY: demo test test-slow test-all lint docs

demo: $(VENV)/.verify
	$(BIN)/pyanalyzer analyze $(EXAMPLE)
	$(BIN)/pyanalyzer query $(EXAMPLE) dead_node
	mkdir -p build
	$(BIN)/pyanalyzer prune $(EXAMPLE) -o build/pruned.onnx --verify

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto -m "not slow"

test-slow: $(VENV)/.test
	$(BIN)/pytest -q -n auto -m slow

test-all: test test-slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.verify
	$(BIN)/pyanalyzer rules list --markdown > docs/relations.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
