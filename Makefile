PYTHON ?= python3
BIN := .venv/bin

.PHONY: lesson lab test test-slow test-large test-frameworks lint record-lessons benchmark

lesson: .venv/for-local  ## Run the first lesson live on the embedded model
	$(BIN)/agent-magics run notebooks/01_first_agents.ipynb --replay off --model local

lab: .venv/for-all  ## Open a copy of the lessons in JupyterLab
	$(BIN)/agent-magics lessons my-lessons
	$(BIN)/jupyter lab my-lessons

test: .venv/for-dev
	$(BIN)/pytest -n 3 -m 'not (browser or model or slow or large or frameworks)'

test-slow: .venv/for-dev  ## Browsers, real models, and tests of size and of killed kernels
	$(BIN)/pytest -n 3 -m '(browser or model or slow) and not (large or frameworks)'

test-large: .venv/for-dev  ## Tests on the full embedded model
	$(BIN)/pytest -m large -s

test-frameworks: .venv/for-dev  ## Capture with each real library, in environments of their own
	for name in frameworks crewai; do \
		$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/$$name && \
		$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/$$name -r tests/frameworks/$$name.txt -e '.[test]' || exit 1; \
	done
	.venv/frameworks/bin/pytest -n 2 -m frameworks -k 'not crewai' tests/frameworks tests/test_lessons.py
	.venv/crewai/bin/pytest -n 2 -m frameworks -k crewai tests/frameworks

lint: .venv/for-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check agent_magics benchmarks tests tools
	$(BIN)/mypy
	$(BIN)/lint-imports

record-lessons: .venv/for-local
	$(BIN)/python tools/record_lessons.py

benchmark: .venv/for-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/for-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
