# Each target makes the virtual environment that it needs, and builds culet in place.
#
#   make demo       run a kernel, on the GPU or else on the simulated device
#   make test       run the tests, likewise; for a part: make test TESTS=tests/driver
#   make lint       check the format, the types and the C (needs clang-format and clang-tidy 14)
#   make format     mend the format
#   make sanitize   run the tests on the simulator under AddressSanitizer and UBSan
#   make memcheck   run the tests on the GPU under compute-sanitizer
#   make coverage   report the lines of C and of Python that the tests reach
#   make docs       build the manual's site in build/docs
#   make bench      run the benchmarks (needs a GPU)

PYTHON ?= python3
VENV ?= .venv
TESTS ?=
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14

python := $(abspath $(VENV))/bin/python
pip := "$(python)" -m pip install --quiet
pytest := -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile --timeout 600

find = $(shell find $(wildcard $(1)) -type f \( $(2) \))
c_sources := $(call find,src,-name '*.c')
build_inputs := $(call find,src include,-name '*') $(wildcard python/culet_build/*.py siteconf.py) \
    setup.py pyproject.toml
formatted := $(call find,src include python tests examples benchmarks .ci, \
    -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test docs bench clean format sanitize memcheck coverage
.PHONY: lint lint-ruff lint-types lint-c-format lint-c

demo: $(VENV)/culet.stamp
	@if "$(python)" -m culet_build.machine has-device; then "$(python)" -m culet demo; else \
	    echo "There is no usable GPU here, so the demo runs on the simulated device."; \
	    "$(python)" -m culet demo --sim; fi

# The tests start many interpreters, and none need compile culet anew or spin up BLAS threads.
test sanitize coverage: export OPENBLAS_NUM_THREADS ?= 1
test: $(VENV)/test.stamp
	@"$(python)" -m compileall -q python/culet
	"$(python)" $(pytest) $(TESTS)

docs: $(VENV)/docs.stamp
	"$(python)" -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

bench: $(VENV)/culet.stamp
	"$(python)" -m benchmarks

clean:
	rm -rf build dist python/*.egg-info $(VENV)/culet.stamp
	rm -f python/culet/*.so python/culet/_siteconf_values.py

# The environment

$(VENV)/pip.stamp:
	$(PYTHON) -m venv $(VENV)
	$(pip) "pip>=25.1"
	@touch $@

$(VENV)/culet.stamp: $(VENV)/pip.stamp $(build_inputs)
	$(pip) --editable ".$$(PYTHONPATH=python "$(python)" -m culet_build.machine extra)"
	@touch $@

$(VENV)/test.stamp $(VENV)/dev.stamp $(VENV)/docs.stamp: \
    $(VENV)/%.stamp: pyproject.toml | $(VENV)/culet.stamp
	$(pip) --group $*
	@touch $@

# Lint

lint: lint-ruff lint-types lint-c-format lint-c

lint-ruff: $(VENV)/dev.stamp
	"$(python)" -m ruff check
	"$(python)" -m ruff format --check

lint-types: $(VENV)/dev.stamp
	"$(python)" -m mypy
	"$(python)" -m culet_build.stubtest

lint-c-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(formatted)

lint-c: $(VENV)/dev.stamp
	@echo $(filter-out src/os/windows.c,$(c_sources)) | xargs -n 1 -P "$$(getconf _NPROCESSORS_ONLN)" \
	    $(CLANG_TIDY) --quiet --extra-arg=-fno-caret-diagnostics \
	    -p "$$("$(python)" -m culet_build.machine tidy-flags)"

format: $(VENV)/dev.stamp
	"$(python)" -m ruff format
	@$(CLANG_FORMAT) -i $(formatted)

# Instrumented builds. Each goes to a folder of its own, and leaves the one in place alone.

instrumented = rm -rf build/$(1) build/lib.* build/temp.* && CFLAGS="$(CFLAGS) $(2)" \
    $(pip) --no-deps --target build/$(1) .

sanitizers := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# These have next to no C of ours under them, or run whole programs over what the others test.
not_sanitized := compiler install benchmarks docs examples compat fusion workbench/tuning

# The kernel cache tells one culet from another by these. As links, they let `make test` fill it.
cache_keys := cuda compiler/_backends.py

sanitize: $(VENV)/test.stamp
	$(call instrumented,sanitize,-O1 -g1 -UNDEBUG $(sanitizers))
	cd build/sanitize/culet && for each in $(cache_keys); do \
	    rm -r $$each && ln -s "$(CURDIR)/python/culet/$$each" $$each; done
	$(CC) $(sanitizers) .ci/sanitized_python.c -o $(VENV)/bin/python-sanitized \
	    $$("$(python)" -m culet_build.machine embed-flags)
	PYTHONPATH="$(CURDIR)/build/sanitize" PYTHONMALLOC=malloc CULET_DRIVER=sim \
	    "$(python)-sanitized" $(pytest) --capture sys \
	    $(or $(TESTS),$(addprefix --ignore tests/,$(not_sanitized)))

# Each worker runs under the tool, which leaves the processes that tests start alone: some of those
# fault on purpose. With no pool it sees the end of every array.
WORKERS ?= 8
# With host backtraces, the sanitizer keeps Python frames alive, which the tests of lifetimes see.
memcheck: $(VENV)/test.stamp
	rm -rf build/memcheck && mkdir -p build/memcheck
	printf '#!/bin/sh\nexec compute-sanitizer %s --log-file "%s" "%s" "$$@"\n' \
	    "--target-processes application-only --report-api-errors no --show-backtrace device" \
	    "$(CURDIR)/build/memcheck/%p.log" "$(python)" > build/memcheck/python
	chmod +x build/memcheck/python
	CULET_POOL=0 CULET_UNDER_SANITIZER=1 "$(python)" -m pytest --dist worksteal --timeout 600 \
	    --tx "$(WORKERS)*popen//python=build/memcheck/python" $(TESTS)
	grep -h "ERROR SUMMARY" build/memcheck/*.log
	@! grep "ERROR SUMMARY: [1-9]" build/memcheck/*.log

# NumPy's headers are gone with pip's build environment by the time that gcov looks for them.
coverage: export COVERAGE_FILE = $(CURDIR)/build/coverage/.coverage
coverage: $(VENV)/dev.stamp
	$(call instrumented,coverage,-O0 --coverage)
	PYTHONPATH="$(CURDIR)/build/coverage" "$(python)" -m coverage run $(pytest) $(TESTS)
	"$(python)" -m coverage combine --quiet
	"$(python)" -m coverage report --include "build/coverage/*"
	"$(python)" -m gcovr --filter src/ --filter include/ --gcov-ignore-parse-errors all \
	    --gcov-ignore-errors source_not_found build
