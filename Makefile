# The project's commands. Each installs the Debian packages that it lacks; CMake does the building.
#
#   make              build/bin/hansa, optimised
#   make demo         train on Fashion-MNIST by federated averaging
#   make test         the tests
#   make conformance  the checks against the reference material in SHARED
#   make sanitize     the tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make compare-ops  every op beside TensorFlow's; PRESET=sanitize, COMPARE_FLAGS=--help for more
#   make compare-keras  the results and the speed of Keras's train steps, beside TensorFlow's
#   make compare-accounting  epsilon over a grid, beside Google's dp-accounting
#   make fuzz         each fuzzer in FUZZERS, for FUZZ_SECONDS
#   make interop      check that TensorFlow Federated 0.87 loads and runs what Hansa writes
#   make test-tensorflow  the tests of the engine that runs on TensorFlow
#   make docs         write docs/ops.md anew from the registry
#   make examples     the programs in examples/, in build/bin/
#   make benchmarks   the programs in benchmarks/, in build/bin/
#   make bench        growth with a program's size, then time and memory of whole rounds beside
#                     PyTorch; BENCH_FLAGS=--help for more
#   make format       format C++ and Python
#   make lint         formatting, layering, ruff, mypy, and clang-tidy on what differs from BASE
#   make install      the program, the library and its CMake package, in PREFIX

SHARED ?= ../shared
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
BASE ?=
# A Python with PyTorch and NumPy. If none is named, micromamba installs one.
TORCH_PYTHON ?= build/torch/bin/python
BENCH_FLAGS ?=
# A Python with TFF 0.87. If none is named, pip installs one, which takes a python3 below 3.12.
TFF_PYTHON ?= build/tff/bin/python
FUZZERS ?= computation value graph text json type
FUZZ_SECONDS ?= 60
# A Python with TensorFlow. If none is named, pip installs one.
TENSORFLOW_PYTHON ?= build/tensorflow/bin/python
COMPARE_FLAGS ?=
PRESET ?= release

BUILD = cmake --build --preset release --parallel $(JOBS)
VENV = build/venv
CASES = $(wildcard $(SHARED)/conformance)
PRESET_FOLDER = $(patsubst %/release,%,build/$(PRESET))
CXX_FILES = $(shell find src cli tests examples benchmarks -name '*.h' -o -name '*.cc')

.PHONY: all demo test conformance sanitize compare-ops compare-keras test-tensorflow fuzz interop
.PHONY: samples docs examples benchmarks bench format lint install clean
.NOTPARALLEL:

all: build/build.ninja
	$(BUILD)

demo: packages-demo all
	build/bin/hansa train examples/fashion_mnist.toml

test: build/build.ninja
	$(BUILD) --target test_programs
	ctest --preset release --parallel $(JOBS)

conformance: shared-folder packages-conformance build/build.ninja
	$(BUILD) --target hansa_cli conformance_test
	HANSA_SHARED="$$(realpath "$(SHARED)")" ctest --preset conformance
	python3 "$(SHARED)/conformance/check" build/bin/hansa

sanitize: build/sanitize/build.ninja
	cmake --build --preset sanitize --parallel $(JOBS) --target test_programs
	ctest --preset sanitize --parallel $(JOBS)

compare-ops: $(PRESET_FOLDER)/build.ninja $(filter build/tensorflow/%,$(TENSORFLOW_PYTHON))
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target compare_driver
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow --driver $(PRESET_FOLDER)/bin/compare_driver \
	  $(COMPARE_FLAGS)

compare-keras: build/build.ninja $(filter build/tensorflow/%,$(TENSORFLOW_PYTHON))
	$(BUILD) --target compare_driver
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow.keras_steps
	"$(TENSORFLOW_PYTHON)" -m benchmarks.keras_steps

.PHONY: compare-accounting
compare-accounting: all build/accounting/ready
	build/accounting/bin/python -m tools.check_accounting

build/accounting/ready: | packages-interop
	python3 -m venv build/accounting
	build/accounting/bin/pip install --quiet --disable-pip-version-check dp-accounting==0.6.0
	touch $@

# What a fuzzer finds stays in build/fuzz/, and its corpus grows there from run to run.
fuzz: packages-fuzz all samples
	cmake --install build --prefix build/fuzz/prefix >/dev/null
	CC=clang-14 CXX=clang++-14 cmake -S tests/fuzz -B build/fuzz -G Ninja \
	  -D CMAKE_CXX_COMPILER_LAUNCHER=ccache -D CMAKE_PREFIX_PATH="$(CURDIR)/build/fuzz/prefix" \
	  -D HANSA_GENERATED="$(CURDIR)/build/generated"
	cmake --build build/fuzz --parallel $(JOBS)
	for name in $(FUZZERS); do \
	  case $$name in computation | value) cases="$(CASES)" ;; *) cases= ;; esac; \
	  mkdir -p build/fuzz/corpus/$$name && \
	  build/fuzz/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=20 \
	    -verbosity=0 -print_final_stats=1 -artifact_prefix=build/fuzz/$$name- \
	    build/fuzz/corpus/$$name build/samples/$$name $$cases || exit 1; \
	done

interop: samples $(if $(filter build/tff/%,$(TFF_PYTHON)),build/tff/ready)
	NO_GCE_CHECK=true JAX_PLATFORMS=cpu TF_CPP_MIN_LOG_LEVEL=3 \
	  "$(TFF_PYTHON)" -m tools.interop build/samples "$(SHARED)/conformance"

samples: build/build.ninja
	$(BUILD) --target write_samples
	rm -rf build/samples
	build/bin/write_samples build/samples $(CASES)

test-tensorflow: build/build.ninja $(filter build/tensorflow/%,$(TENSORFLOW_PYTHON))
	$(BUILD) --target engine_checks
	PATH="$(dir $(TENSORFLOW_PYTHON)):$$PATH" NO_GCE_CHECK=true build/bin/engine_checks

docs: build/build.ninja
	$(BUILD) --target docs_test
	HANSA_REWRITE_DOCS=1 build/bin/docs_test

examples benchmarks: build/build.ninja
	$(BUILD) --target $@

bench: shared-folder packages-bench all $(filter build/torch/%,$(TORCH_PYTHON))
	$(BUILD) --target scaling_bench lists_bench
	build/bin/scaling_bench
	build/bin/lists_bench
	python3 -m benchmarks.memory --experiments "$(SHARED)/experiments"
	python3 -m benchmarks.privacy --experiments "$(SHARED)/experiments"
	python3 -m benchmarks.rounds --experiments "$(SHARED)/experiments" \
	  --torch-python "$(TORCH_PYTHON)" $(BENCH_FLAGS)

format: $(VENV)/ready
	@clang-format-14 -i $(CXX_FILES)
	$(VENV)/bin/ruff format

lint: $(VENV)/ready build/build.ninja
	@clang-format-14 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m unittest discover --start-directory tests/tools
	$(VENV)/bin/python -m tools.check_layers src/hansa
	$(BUILD) --target protos
	$(VENV)/bin/python -m tools.tidy --jobs $(JOBS) --base "$(BASE)"

install: all
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build

build/build.ninja: CMakePresets.json | packages-build
	cmake --preset release

build/sanitize/build.ninja: CMakePresets.json | packages-build
	cmake --preset sanitize

$(VENV)/ready: tools/requirements.txt | packages-lint
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

build/tensorflow/bin/python: | packages-lint
	python3 -m venv build/tensorflow
	build/tensorflow/bin/pip install --quiet --disable-pip-version-check \
	  --requirement tests/tensorflow/requirements.txt || { rm -rf build/tensorflow; exit 1; }

build/tff/ready: tools/interop-requirements.txt | packages-interop
	python3 -m venv build/tff
	build/tff/bin/pip install --quiet --disable-pip-version-check --requirement $<
	build/tff/bin/pip install --quiet --disable-pip-version-check --no-deps tensorflow-federated==0.87.0
	touch $@

build/torch/bin/python:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba, or name a Python that has PyTorch with TORCH_PYTHON=..." >&2; exit 1; }
	micromamba create --yes --prefix "$(CURDIR)/build/torch" --channel conda-forge \
	  'python>=3.11' pytorch-cpu numpy

PACKAGE_GROUPS = packages-build packages-demo packages-bench packages-lint \
  packages-conformance packages-interop packages-fuzz
.PHONY: $(PACKAGE_GROUPS) shared-folder

$(PACKAGE_GROUPS): packages-%:
	@tools/install-packages $*

shared-folder:
	@test -d "$(SHARED)/experiments" || { \
	  echo "$(SHARED) does not hold the reference material; name its folder with SHARED=..." >&2; exit 1; }
