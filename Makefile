# Each target first sets up what it needs. `make curate` and `make train` install one half each.
PYTHON ?= python3
VENV ?= .venv
UV := .tools/bin/uv
BIN := $(VENV)/bin
# Without bytecode on disk, every actor and every Blender would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

SOURCE ?=
ARGS ?=
ifeq ($(SOURCE),)
OUT ?= out/sample-dataset
else
OUT ?= out/dataset
endif

# The few generated samples are for trying things out, so they train the tiny preset.
DATA ?= $(firstword $(wildcard out/dataset) out/sample-dataset)
MODEL ?= emission
PRESET ?= $(if $(filter out/sample-dataset,$(DATA)),tiny,small)
CHECKPOINT_NAME := $(if $(filter materials,$(MODEL)),segmenter,emissiongen)
CHECKPOINT ?= $(if $(filter command line,$(origin OUT)),$(OUT),out/$(CHECKPOINT_NAME)-$(PRESET))
DEMO_ASSET := out/demo/samples/0002-crate-seed0.glb

TEST_SET := $(or $(GLOWKIT_SHARED),../shared)/assets
ASSETS ?= $(addprefix $(TEST_SET)/,kamdo-drone wall-computer-console porsche-911 \
	stylized-lightpost arcade-machine-threlte rusty-spaceship turret-transparent)
BENCH_DATA ?= out/bench/dataset

.PHONY: install curate submit train demo study test lint bench bench-render bench-models bench-rest

install: $(VENV)/.everything

curate: $(VENV)/.curation
ifeq ($(SOURCE),)
	$(BIN)/glowkit samples out/samples --count 12
	$(BIN)/glowkit curate out/samples --out "$(OUT)" --set render.resolution=128 $(ARGS)
else
	$(BIN)/glowkit curate "$(SOURCE)" --out "$(OUT)" $(ARGS)
endif

# ADDRESS is a running cluster's dashboard; CLUSTER is a file for Ray's cluster launcher.
submit: $(VENV)/.cluster
	@test -n "$(SOURCE)" || { echo "set SOURCE"; exit 1; }
	@case "$(OUT)" in /*|*://*) ;; *) echo "OUT must be a URL or a shared absolute path"; exit 1;; esac
ifneq ($(ADDRESS),)
	$(BIN)/ray job submit --address "$(ADDRESS)" --working-dir . $(RAY_ARGS) -- \
		python -m glowkit curate "$(SOURCE)" --out "$(OUT)" --address auto $(ARGS)
else ifneq ($(CLUSTER),)
	$(BIN)/ray submit "$(CLUSTER)" infra/run_glowkit.py --start --tmux --disable-usage-stats \
		$(RAY_ARGS) -- curate "$(SOURCE)" --out "$(OUT)" --address auto $(ARGS)
else
	@echo "set ADDRESS=http://HEAD:8265 or CLUSTER=infra/cluster.yaml"; exit 1
endif

train: $(VENV)/.model
	$(BIN)/glowkit train $(MODEL) --data "$(DATA)" --out "$(CHECKPOINT)" --preset $(PRESET) $(ARGS)

demo: $(VENV)/.curation $(VENV)/.model
	$(BIN)/glowkit samples out/demo/samples --count 3
	$(BIN)/glowkit curate $(DEMO_ASSET) --out out/demo/dataset --set render.resolution=64
	$(BIN)/glowkit train emission --data out/demo/dataset --out out/demo/emissiongen \
		--preset tiny --config examples/demo.yaml
	$(BIN)/python examples/save_reference.py out/demo/dataset $(DEMO_ASSET) out/demo/reference.png
	$(BIN)/glowkit texture $(DEMO_ASSET) out/demo/reference.png \
		--checkpoint out/demo/emissiongen --out out/demo/textured.glb
	$(BIN)/glowkit train materials --data out/demo/dataset --out out/demo/segmenter \
		--preset tiny --set split=all --set steps=400
	$(BIN)/glowkit materials $(DEMO_ASSET) --checkpoint out/demo/segmenter \
		--out out/demo/materials.glb

study: $(VENV)/.curation $(VENV)/.model
	$(BIN)/glowkit study out/study $(if $(SOURCE),--real "$(SOURCE)") $(ARGS)

lint: $(VENV)/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

bench: bench-render bench-models bench-rest

bench-render: $(VENV)/.curation
	rm -rf out/bench/dataset
	$(BIN)/python benchmarks/render.py $(ASSETS) --cache out/bench/truths --out out/bench/dataset
	$(BIN)/python benchmarks/reading.py out/bench/dataset

# With a GPU, at the paper's size. BENCH_DATA is any dataset at 512 px.
bench-models: $(VENV)/.model
	$(BIN)/python benchmarks/sampling.py
	$(BIN)/python benchmarks/training.py "$(BENCH_DATA)"
	$(BIN)/python benchmarks/flops.py "$(BENCH_DATA)"

bench-rest: $(VENV)/.curation $(VENV)/.model
	$(BIN)/python benchmarks/triage.py
	$(BIN)/python benchmarks/worker_memory.py
	$(BIN)/python benchmarks/texture.py
	$(BIN)/python benchmarks/materials_speed.py
	$(BIN)/python benchmarks/screen.py "$(TEST_SET)/index.csv"

# uv installs in seconds, and fetches Python 3.11 (the only one that bpy runs on) if it is absent.
$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --python 3.11 $(VENV)

$(VENV)/.curation: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[curate,s3]"
	touch $@

$(VENV)/.model: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[model,s3]"
	touch $@

$(VENV)/.cluster: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[cluster]" boto3
	touch $@ $(VENV)/.curation

$(VENV)/.everything: pyproject.toml | $(UV) $(BIN)/python
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[cluster,model,dev]"
	touch $@ $(VENV)/.curation $(VENV)/.cluster $(VENV)/.model
