# Each target does its own set-up, in .venv and build/. It needs Python 3.10 and a C compiler.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BUILD := build/python
export PATH := $(VENV)/bin:$(PATH)

INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check
EDITABLE := $(INSTALL) --no-build-isolation --config-settings=build-dir=$(BUILD) --editable
C_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h')

.PHONY: demo test lint tidy build clean

demo: build
	@.venv/bin/pydoa demo

test: .venv/.test build
	.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(PYTEST_ARGS)

lint: .venv/.lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	clang-format --dry-run --Werror $(C_FILES)

tidy: build
	cmake -B $(BUILD) -DCMAKE_EXPORT_COMPILE_COMMANDS=ON --log-level=WARNING
	git ls-files 'csrc/*.c' 'pydoa/*.c' | xargs -P 2 -n 4 clang-tidy --quiet -p $(BUILD)

# Rebuilds what a C edit has changed.
build: $(BUILD)/.installed
	@.venv/bin/cmake --build $(BUILD) -- --quiet
	@.venv/bin/cmake --install $(BUILD) --component python --prefix \
		"$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" >/dev/null

clean:
	rm -rf build .venv

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=23.1" scikit-build-core cffi setuptools cmake ninja
	touch $@

$(BUILD)/.installed: pyproject.toml .venv/.tools
	$(EDITABLE) .
	touch $@

.venv/.test: pyproject.toml $(BUILD)/.installed
	$(EDITABLE) ".[test]"
	touch $@

.venv/.lint: pyproject.toml .venv/.test
	$(EDITABLE) ".[lint]"
	touch $@
