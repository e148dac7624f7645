# Each target first sets up what it needs. `make curate` installs the curation half alone.
PYTHON ?= python3
VENV ?= .venv
UV := .tools/bin/uv
BIN := $(VENV)/bin

SOURCE ?=
ARGS ?=
ifeq ($(SOURCE),)
OUT ?= out/sample-dataset
else
OUT ?= out/dataset
endif

.PHONY: install curate test lint bench

install: $(VENV)/.everything

curate: $(VENV)/.curation
ifeq ($(SOURCE),)
	$(BIN)/glowkit samples out/samples --count 12
	$(BIN)/glowkit curate out/samples --out "$(OUT)" --set render.resolution=128 $(ARGS)
else
	$(BIN)/glowkit curate "$(SOURCE)" --out "$(OUT)" $(ARGS)
endif

lint: $(VENV)/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest $(ARGS)

bench: $(VENV)/.curation
	$(BIN)/python benchmarks/screen.py "$(or $(GLOWKIT_SHARED),../shared)/assets/index.csv"

# uv installs in seconds, and fetches Python 3.11 (the only one that bpy runs on) if it is absent.
$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --python 3.11 $(VENV)

$(VENV)/.curation: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[curate]"
	touch $@

$(VENV)/.everything: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[curate,model,dev]"
	touch $@ $(VENV)/.curation
