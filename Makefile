PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
NEWEST := .venv/newest

.PHONY: test test-slow test-newest test-quick debian-packages programs lint reference demo demo-full-stack bench bench-controller chaos chaos-terraform chaos-kubernetes fuzz

# Much of a cluster test is waiting, so there are two workers more than there are cores.
WORKERS ?= $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 2)
unexport PYTHONDONTWRITEBYTECODE

test: $(INSTALLED)
	$(MAKE) --jobs=4 lint debian-packages programs $(NEWEST)/.installed
	$(MAKE) --jobs=2 --keep-going --output-sync=target test-slow test-newest

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow -n $(WORKERS) --dist loadgroup --no-loadscope-reorder  # see tests/bed/schedule.py

# The quick tests run on the newest Python, beside the slow ones on $(PYTHON).
test-newest: $(NEWEST)/.installed
	$(NEWEST)/bin/pytest -m "not slow"

debian-packages: $(INSTALLED)
	$(BIN)/python -m tests.bed.cluster packages

programs: $(INSTALLED)
	$(BIN)/python -m tests.bed.programs --all

test-quick: $(INSTALLED)
	$(BIN)/python -m tests.bed.programs
	$(BIN)/pytest -n auto -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: $(INSTALLED)
	$(BIN)/python -m scripts.reference

demo: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/quickstart/demo.sh

demo-full-stack: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/full-stack/demo.sh

chaos: chaos-terraform chaos-kubernetes

chaos-kubernetes: $(INSTALLED)
	$(BIN)/python -m tests.bed.cluster packages
	$(BIN)/python -m tests.bed.programs --all
	$(BIN)/python -m tests.chaos.kubernetes $(FLAGS)

chaos-terraform: $(INSTALLED)
	$(BIN)/python -m tests.bed.cluster packages
	$(BIN)/python -m tests.bed.programs
	$(BIN)/python -m tests.chaos $(FLAGS)

FUZZ ?= 100
fuzz: $(INSTALLED)
	FUZZ=$(FUZZ) FUZZ_SEED=$(FUZZ_SEED) $(BIN)/pytest -n auto tests/properties

bench: $(INSTALLED)
	$(BIN)/python -m tests.bed.cluster packages
	$(BIN)/python -m tests.bed.programs --all
	$(BIN)/python -m benchmarks $(FLAGS)

bench-controller: $(INSTALLED)
	$(BIN)/python -m tests.bed.cluster packages
	$(BIN)/python -m tests.bed.programs --all
	$(BIN)/python -m benchmarks.controller $(FLAGS)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dunnage needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

$(NEWEST)/.installed: $(INSTALLED) tests/bed/programs.py
	$(BIN)/python -m tests.bed.newest_python $(NEWEST)
	$(NEWEST)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
