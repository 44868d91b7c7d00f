PYTHON ?= python3
SOURCE ?= examples/clips
RECORDING ?= examples/recordings/synthetic-talk.mp3
# The release that the tests are run with. Any from 2.9 on works: make test TORCH=torch
TORCH ?= torch==2.13.0
BIN := .venv/bin

export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: demo test test-large lint bench check-gpu

demo: .venv/installed
	$(BIN)/python examples/demo.py "$$SOURCE" --recording "$$RECORDING"
demo: export SOURCE := $(SOURCE)
demo: export RECORDING := $(RECORDING)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-large: .venv/installed
	$(BIN)/pytest -m large

# faster-whisper is one peer. What else it needs is installed already, in the releases that auricle is timed with.
bench: .venv/installed
	$(BIN)/pip install --quiet --no-deps faster-whisper==1.2.1 ctranslate2==4.9.5
	$(BIN)/python -m benchmarks $(CASES)

check-gpu: .venv/installed
	$(BIN)/python -m benchmarks.gpu

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
