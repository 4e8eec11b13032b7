# Each target creates .venv when it is missing. PYTHON=python3 uses the active environment instead.
PYTHON ?= .venv/bin/python
CORES ?= all
ENVIRONMENT := $(if $(filter .venv/bin/python,$(PYTHON)),.venv/installed)
PYTEST := $(PYTHON) -m pytest -q
# By default xdist starts files with few tests last, and those are the longest.
BY_FILE := -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

.PHONY: install run lint test test-all test-gpu catalogue leaderboard-page

install: $(ENVIRONMENT)

.venv/installed: pyproject.toml
	test -x .venv/bin/python || python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

run: $(ENVIRONMENT)
	$(PYTHON) -m kernelsweep run $(if $(CONFIG),"$(CONFIG)") --cores $(CORES)

lint: $(ENVIRONMENT)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

test: $(ENVIRONMENT)
	$(PYTEST) $(BY_FILE) -m 'not gpu'

test-all: $(ENVIRONMENT)
	$(PYTEST) $(BY_FILE)

test-gpu: $(ENVIRONMENT)
	$(PYTHON) -c 'from kernelsweep.config.gpus import visible_gpus; exit(0 if visible_gpus() else "no GPU is visible")'
	$(PYTEST) -n 8 --dist loadfile -rP -m 'gpu and not slow'

catalogue: $(ENVIRONMENT)
	$(PYTHON) docs/catalogue.py

leaderboard-page: $(ENVIRONMENT)
	$(PYTHON) docs/leaderboard_page.py
