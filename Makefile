PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.dev-ready
OLDEST := .venv/oldest
# Left to itself, uv takes a later NDB in order to keep the newest protobuf.
OLDEST_NDB := google-cloud-ndb==2.3.0
# An old google-api-core warns about Python's age, and the commands' tests compare standard error.
OLDEST_WARNINGS := ignore::FutureWarning:google.api_core._python_version_support
OLDEST_TESTS := tests/aggregates tests/library tests/parity tests/dashboard tests/demo/test_forms.py \
	tests/platform/test_cloud_tasks.py tests/platform/test_commands.py tests/platform/test_mount.py
WORKERS ?= auto
# The tests start hundreds of processes, and each would compile the library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick test-oldest lint soak bench pin

run: $(READY)  ## Serve the app on 127.0.0.1:$PORT, with its data in $GCOUNTER_DATA
	$(BIN)/python -m app serve

test: $(DEV_READY)  ## Run the suite on the local store, then on Google's emulator
	$(BIN)/pytest -n $(WORKERS) --store=local
	$(BIN)/pytest -n $(WORKERS) --store=emulator

test-quick: $(DEV_READY)  ## Before each commit: the local store only, with no browser and no downloads
	$(BIN)/pytest -n $(WORKERS) --store=local --ignore=tests/browser --ignore=tests/package

test-oldest: $(DEV_READY)  ## Test the library and the app with the oldest of each dependency that they accept
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --requirement pyproject.toml \
		$(OLDEST_NDB)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --group test
	PYTHONWARNINGS=$(OLDEST_WARNINGS) $(OLDEST)/bin/pytest -n $(WORKERS) --store=local $(OLDEST_TESTS)

lint: $(DEV_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

soak: $(DEV_READY)  ## 100,000 operations with 5% faults, and 300 simulated histories of deploys
	$(BIN)/python -m tests.soak
	$(BIN)/python -m tests.simulation

bench: $(DEV_READY)  ## Time every contender on Google's emulator
	$(BIN)/python -m benchmarks

pin: $(DEV_READY)  ## Write requirements.txt from pyproject.toml
	$(BIN)/uv pip compile pyproject.toml --group deploy --quiet --universal --python-version 3.11 \
		--custom-compile-command "make pin" --output-file requirements.txt

$(READY): requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	touch $@

$(DEV_READY): $(READY) pyproject.toml
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --constraint requirements.txt --group dev
	$(BIN)/pip install --quiet --no-deps --group data
	touch $@
