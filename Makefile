PYTHON ?= python3
BIN = .venv/bin
INSTALL = -m pip install --quiet --no-compile --constraint constraints.txt
SERVERS = .venv-servers

.PHONY: demo test integration chromium wheel bench clean

demo: .venv-demo/ready
	.venv-demo/bin/fitline fit src/fitline/examples/houses.csv "price ~ size"

test: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup

# Tests against real servers and a real browser, which they start and stop.
# Needs micromamba and chromium.
integration: chromium .venv/integration-ready $(SERVERS)/ready
	FITLINE_SERVERS=$(SERVERS) $(BIN)/pytest --quiet tests/integration

chromium:
	@command -v chromium >/dev/null || { \
		echo "make integration needs chromium on PATH. On Debian: apt-get install chromium" >&2; exit 1; }

# Installs the built wheel outside the checkout, with no extras, and uses it there.
wheel:
	PYTHON="$(PYTHON)" bash .ci/check-wheel

bench: .venv/bench-ready
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/untuned.py
	$(BIN)/python benchmarks/limits.py

clean:
	rm -rf .venv .venv-demo $(SERVERS)

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(INSTALL) --editable .
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[test]"
	touch $@

.venv/integration-ready: .venv/ready
	$(BIN)/python $(INSTALL) --editable ".[integration]"
	touch $@

$(SERVERS)/ready: Makefile
	@command -v micromamba >/dev/null || { echo "make integration needs micromamba." >&2; exit 1; }
	rm -rf $(SERVERS)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(SERVERS)" \
		--override-channels --channel conda-forge postgresql=18 seaweedfs=4.18
	touch $@

.venv/bench-ready: .venv/ready
	$(BIN)/python $(INSTALL) --editable ".[bench]"
	touch $@
