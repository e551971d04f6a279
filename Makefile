PYTHON ?= python3
BIN = .venv/bin
INSTALL = -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test wheel bench clean

demo: .venv-demo/ready
	.venv-demo/bin/fitline fit src/fitline/examples/houses.csv "price ~ size"

test: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup

# Installs the built wheel outside the checkout, with no extras, and uses it there.
wheel:
	PYTHON="$(PYTHON)" bash .ci/check-wheel

bench: .venv/bench-ready
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/untuned.py
	$(BIN)/python benchmarks/limits.py

clean:
	rm -rf .venv .venv-demo

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(INSTALL) --editable .
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[test]"
	touch $@

.venv/bench-ready: .venv/ready
	$(BIN)/python $(INSTALL) --editable ".[bench]"
	touch $@
