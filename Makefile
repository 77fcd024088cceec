# Everything is built into .venv/ and build/. No target needs root.
PYTHON ?= python3
FUZZ_SECONDS ?= 60
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

SOURCES := CMakeLists.txt pyproject.toml $(shell find src python web -type f -not -name '*.pyc')
FORMATTED := $(shell find src tests -name '*.[ch]')
FORMAT_JS := DENO_NO_UPDATE_CHECK=1 deno fmt --quiet --config web/deno.json
UNIT_TESTS := tests/api tests/classifier tests/toolkit tests/traces tests/test_tree.py
CONFIGURE := cmake -S . -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo -DPython_EXECUTABLE="$(BIN)/python" --log-level=WARNING
PYTEST := .venv/bin/python -m pytest -q
# A shared machine stalls now and then, so a test that reads the clock gets a second try.
TIMED := $(PYTEST) --reruns 1

.PHONY: all demo configured test-c test-untimed test sanitize-c sanitize lint-c lint format fuzz bench score model docs clean
.PRECIOUS: .venv/has-%

all: .venv/installed

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/has-%: requirements/%.txt | .venv/bin/python
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv/has-test .venv/has-lint: | .venv/has-build

.venv/installed: .venv/has-test $(SOURCES)
	.venv/bin/python -m pip install --quiet --no-build-isolation --no-deps --config-settings=build-dir=build/wheel .
	touch $@

demo: all
	VIRTUAL_ENV="$(CURDIR)/.venv" .venv/bin/hotstep run examples/lstm_slow.py

configured: .venv/has-build
	$(CONFIGURE) -B build/test -DHOTSTEP_TESTS=ON

test-c: configured
	cmake --build build/test
	ctest --test-dir build/test --output-on-failure

test-untimed: all test-c
	$(PYTEST) tests/live -m untimed
	$(PYTEST) $(UNIT_TESTS) -m "not timing"

# Tests that the clock does not matter to fill in the idle core, and give way to the others.
# Proofs and pages mostly wait, so they run side by side.
test: all
	nice -n 19 $(MAKE) --no-print-directory test-untimed & \
	  $(TIMED) tests/live tests/system -m "not untimed"; status=$$?; wait $$! && exit $$status
	$(TIMED) tests/prove tests/html -m "not timing" -n 3 --dist worksteal
	$(TIMED) $(UNIT_TESTS) tests/html -m timing

# This build inflates with zlib, so that both libraries are tested wherever ISA-L is installed.
sanitize-c: .venv/has-build
	$(CONFIGURE) -B build/sanitize -DHOTSTEP_TESTS=ON -DHOTSTEP_ISAL=OFF -DHOTSTEP_SANITIZE=address,undefined
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure

sanitize: all sanitize-c
	rm -rf build/sanitize/package && mkdir -p build/sanitize/package/bin
	cp -r python/hotstep build/sanitize/package/ && cp build/sanitize/_engine*.so build/sanitize/package/hotstep/
	cp build/sanitize/hotstep build/sanitize/package/bin/
	HOTSTEP_EXECUTABLE="$(CURDIR)/build/sanitize/package/bin/hotstep" $(PYTEST) \
	  tests/traces tests/classifier/test_learn.py tests/system tests/live -k "(traces or sanitized) and not unsanitized" -n 2
	PYTHONPATH=build/sanitize/package PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0 \
	  LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6" \
	  $(PYTEST) tests/api tests/toolkit -m "not timing and not unsanitized" -k "api or sanitized" -n 2

lint: lint-c .venv/has-test
	$(FORMAT_JS) --check
	ruff format --check --quiet . && ruff check --quiet .
	mypy

lint-c: configured .venv/has-lint
	clang-format --dry-run --Werror $(FORMATTED)
	$(PYTHON) -c "import json; print(*{unit['file'] for unit in json.load(open('build/test/compile_commands.json'))}, sep='\n')" \
	  | grep -v page_source \
	  | xargs -d '\n' -P "$$(nproc)" -n 4 nice clang-tidy --quiet -p build/test

format: .venv/has-lint
	@clang-format -i $(FORMATTED)
	$(FORMAT_JS)
	ruff format --quiet . && ruff check --quiet --fix .

# Needs clang with libFuzzer. What it finds lands in build/fuzz/; copy that to tests/fixtures/fuzz/ or fuzz-text/.
fuzz: .venv/has-build
	$(CONFIGURE) -B build/fuzz -DCMAKE_C_COMPILER=clang -DHOTSTEP_PYTHON=OFF -DHOTSTEP_ISAL=OFF -DHOTSTEP_FUZZ=ON \
	  -DHOTSTEP_SANITIZE=address,undefined
	cmake --build build/fuzz --target fuzz_input fuzz_text
	mkdir -p build/fuzz/corpus build/fuzz/text-corpus
	build/fuzz/tests/c/fuzz_text -max_total_time=$(FUZZ_SECONDS) -max_len=9000 -timeout=5 -artifact_prefix=build/fuzz/text- \
	  build/fuzz/text-corpus tests/fixtures/fuzz-text
	build/fuzz/tests/c/fuzz_input -max_total_time=$(FUZZ_SECONDS) -max_len=12000 -timeout=30 -artifact_prefix=build/fuzz/ \
	  -dict=tests/c/trace.dict build/fuzz/corpus tests/fixtures

bench: all .venv/has-bench
	.venv/bin/python bench/run.py $(ONLY)

score: all
	.venv/bin/python zoo/score.py $(ONLY)

# Records runs into build/runs, where a second call finds them; trains; builds the weights in; and measures.
model: all
	.venv/bin/python training/generate.py build/runs
	.venv/bin/python training/train.py build/runs
	$(MAKE) all
	.venv/bin/python training/evaluate.py build/runs --keep build/zoo

docs: all
	.venv/bin/hotstep explain --format markdown > docs/rules.md

clean:
	rm -rf build .venv
