# Needs only Python 3.11+ and make. Everything is installed into .venv, at the versions in uv.lock.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
OUTSIDE := interop or browser or device or models or install

.PHONY: demo install install-all test test-outside lint

demo: install
	$(BIN)/playgate run

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet uv

install: $(UV)
	$(UV) sync --quiet --frozen --inexact

install-all: $(UV)
	$(UV) sync --quiet --frozen --inexact --all-extras

# The live tests mostly wait, one at a time. The virtual clock's tests take what they leave of the cores.
test: install
	nice -n 19 $(BIN)/pytest -n auto --dist loadfile -m "not (live or $(OUTSIDE))" $(PYTEST_ARGS) & virtual=$$!; \
	live=$$($(BIN)/pytest -p no:cacheprovider -m "live and not ($(OUTSIDE))" $(PYTEST_ARGS) 2>&1); status=$$?; \
	wait $$virtual || status=1; printf '%s\n' "$$live"; exit $$status

# The groups that need system packages, models or other people's servers: see .ci/run.
test-outside: install-all
	$(BIN)/pytest -m "$(OUTSIDE)" $(PYTEST_ARGS)

lint: install-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
