PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench package compare

demo: .venv/.installed
	$(BIN)/xclimprob demo --out output

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy & $(BIN)/pytest -q -n 2 --dist worksteal && wait $$!
	$(BIN)/mkdocs build --strict --quiet

# make bench ONLY="seasonal verify" runs some of the benchmarks.
bench: .venv/.installed-bench
	$(BIN)/python -m tests.benchmarks $(ONLY)

# make compare ONLY="default pcr" scores only the methods whose names hold one of the words.
compare: .venv/.installed-bench
	$(BIN)/python -m tests.benchmarks.study_skill $(ONLY)

# Clean installations on each supported Python, and with the oldest supported dependencies.
package: .venv/.installed-bench
	$(BIN)/python -m tests.benchmarks.study_packaging

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[$*]"
	touch $@
