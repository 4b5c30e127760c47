# Each target does its own set-up, in .venv and build/. It needs Python 3.10 and a C compiler.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BUILD := build/python
export PATH := $(VENV)/bin:$(PATH)

INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check
EDITABLE := $(INSTALL) --no-build-isolation --config-settings=build-dir=$(BUILD) --editable
PYTEST := .venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -g
C_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h')

.PHONY: demo test lint tidy sanitize coverage floors build clean

demo: build
	@.venv/bin/pydoa demo

test: .venv/.test build
	$(PYTEST)

lint: .venv/.lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	clang-format --dry-run --Werror $(C_FILES)

tidy: build
	cmake -B $(BUILD) -DCMAKE_EXPORT_COMPILE_COMMANDS=ON --log-level=WARNING
	git ls-files 'csrc/*.c' 'pydoa/*.c' ':(glob)firmware_sim/*.c' 'firmware_sim/ports/host/*.c' \
		| xargs -P 2 -n 4 clang-tidy --quiet -p $(BUILD)

# These two put an instrumented extension in .venv, until the next `make build`.
sanitize: .venv/.test
	CC=gcc CFLAGS="$(SANITIZERS)" $(MAKE) build BUILD=build/sanitize
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		$(PYTEST) --capture=sys -m "not slow and not toolchain"

coverage: .venv/.lint
	CC=gcc CFLAGS="--coverage -fprofile-update=atomic" $(MAKE) build BUILD=build/coverage
	find build/coverage -name '*.gcda' -delete
	$(PYTEST) -m "not slow and not toolchain" --cov --cov-fail-under=90 \
		--cov-report=term-missing:skip-covered
	.venv/bin/gcovr --filter csrc/ --fail-under-line 95 --gcov-suspicious-hits-threshold 0 \
		build/coverage

# The quick tests on the lowest versions that pyproject.toml allows, in an environment of their own.
floors: .venv/.test
	$(PYTHON) -m venv --clear build/floors
	.venv/bin/python -m tools.floors > build/floors/lowest.txt
	KISSFFT_SOURCE_DIR="$(firstword $(abspath $(wildcard $(BUILD)/csrc/kissfft/kissfft-*/.)))" \
		$(subst .venv,build/floors,$(INSTALL)) --no-compile --constraint build/floors/lowest.txt ".[test]"
	$(subst .venv,build/floors,$(PYTEST)) -m "not slow and not toolchain"

# Rebuilds what a C edit has changed.
build: $(BUILD)/.installed
	@.venv/bin/cmake --build $(BUILD) -- --quiet
	@.venv/bin/cmake --install $(BUILD) --component python --prefix \
		"$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" >/dev/null

clean:
	rm -rf build .venv

.venv/.tools:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=23.1" scikit-build-core cffi "setuptools>=70.1" cmake ninja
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
