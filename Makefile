# The project's commands. Each installs the Debian packages that it lacks; CMake does the building.
#
#   make              build/bin/hansa, optimised
#   make demo         train on Fashion-MNIST by federated averaging
#   make test         the tests of C++, and those of Python that need no TensorFlow
#   make python       the extension module, for PYTHONPATH=python build/venv/bin/python
#   make test-python-tensorflow  Python's other tests, and the short form of each Python example
#   make test-python-torch  the tests and the example of PyTorch's models
#   make test-pytorch-version  the same on PYTORCH_VERSION, such as 2.9
#   make wheel        a wheel in dist/ that carries its libraries, for the Python WHEEL_PYTHON
#   make conformance  the checks against the reference material in SHARED
#   make sanitize     the tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make compare-ops  every op beside TensorFlow's; PRESET=sanitize, COMPARE_FLAGS=--help for more
#   make compare-keras  the results and the speed of Keras's train steps, beside TensorFlow's
#   make compare-accounting  epsilon over a grid, beside Google's dp-accounting
#   make fuzz         each fuzzer in FUZZERS, for FUZZ_SECONDS
#   make interop      the same scripts under Hansa and TensorFlow Federated 0.87, and each one's
#                     files in the other; and TFF with `hansa worker` as its runtime
#   make test-tensorflow  the tests of the engine that runs on TensorFlow
#   make test-report  the page of `hansa report`, in headless Chromium
#   make docs         write docs/ops.md anew from the registry
#   make docs-tff     write the table of names in docs/from-tff.md anew from TFF 0.87
#   make examples     run examples/python/ in full, but for PyTorch's; EXAMPLE_FLAGS=--short for less
#   make example-programs  the C++ programs in examples/, in build/bin/
#   make benchmarks   the programs in benchmarks/, in build/bin/
#   make bench        all of these, which docs/performance.md describes:
#     bench-rounds    whole rounds beside TFF, pfl, PyTorch and JAX; BENCH_FLAGS=--help for more
#     bench-sweep     the same at other widths, batch sizes and optimizers
#     bench-threads   the gain from a second thread
#     bench-ranks     two ranks beside two threads, and the projection to 1,000 ranks
#     bench-keras     Keras's models beside the built-in ones
#     bench-torch     PyTorch's models beside the built-in ones, and beside PyTorch's own loop
#     bench-parts     memory, privacy, data, Python's overhead, and growth with a program's size
#   make reproduce    the learning results of docs/results.md
#   make format       format C++ and Python
#   make lint         formatting, layering, ruff, mypy, and clang-tidy on what differs from BASE
#   make install      the program, the library and its CMake package, in PREFIX

SHARED ?= ../shared
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
BASE ?=
# A Python with PyTorch and pfl. If none is named, micromamba installs one.
TORCH_PYTHON ?= build/torch/bin/python
JAX_PYTHON ?= build/jax/bin/python
BENCH_FLAGS ?=
# A Python with TFF 0.87. If none is named, pip installs one, which takes a python3 below 3.12.
TFF_PYTHON ?= build/tff/bin/python
FUZZERS ?= computation value graph text json type data
FUZZ_SECONDS ?= 60
# A Python with TensorFlow. If none is named, pip installs one.
TENSORFLOW_PYTHON ?= build/tensorflow/bin/python
# A Python of python3's version with PyTorch and pytest. If none is named, micromamba installs one.
PYTORCH_PYTHON ?= build/pytorch/bin/python
PYTORCH_VERSION ?= 2.9
COMPARE_FLAGS ?=
PRESET ?= release
EXAMPLE_FLAGS ?=
WHEEL_PYTHON ?= python3

# With paths relative to it, the wheel's build finds in ccache what `make` has compiled.
export CCACHE_BASEDIR ?= $(CURDIR)

BUILD = cmake --build --preset release --parallel $(JOBS)
CONFIGURE_FOR = cmake --preset release -U '*Python*' -U 'nanobind_*' -U 'NB_*' \
  -D HANSA_BUILD_PYTHON=ON -D Python_EXECUTABLE=
VENV = build/venv
TENSORFLOW_READY = $(if $(filter build/tensorflow/%,$(TENSORFLOW_PYTHON)),build/tensorflow/ready)
PYTORCH_READY = $(if $(filter build/pytorch/%,$(PYTORCH_PYTHON)),build/pytorch/ready)
PYTORCH_PACKAGES = numpy pytest pytest-xdist safetensors
CASES = $(wildcard $(SHARED)/conformance)
PRESET_FOLDER = $(patsubst %/release,%,build/$(PRESET))
CXX_FILES = $(shell find src cli python/bindings tests examples benchmarks -name '*.h' -o -name '*.cc')

.PHONY: all demo test conformance sanitize compare-ops compare-keras test-tensorflow fuzz interop
.PHONY: samples docs examples benchmarks bench format lint install clean
.PHONY: python test-python test-python-tensorflow example-programs wheel docs-tff test-report
.NOTPARALLEL:

all: build/build.ninja
	$(BUILD)

demo: packages-demo all
	build/bin/hansa train examples/fashion_mnist.toml

test: build/build.ninja
	$(BUILD) --target test_programs
	ctest --preset release --parallel $(JOBS)
	$(MAKE) test-python

python: build/python/ready
	$(BUILD) --target hansa_cli python_module

test-python: python
	$(VENV)/bin/python -m pytest --quiet --ignore tests/python/tensorflow --ignore tests/python/torch

test-python-tensorflow: python $(TENSORFLOW_READY)
	"$(TENSORFLOW_PYTHON)" -m pytest --quiet tests/python/tensorflow
	$(MAKE) examples EXAMPLE_FLAGS=--short

PYTORCH_TESTS = -m pytest --quiet -p no:logging --numprocesses $(JOBS) --maxprocesses 4 \
  tests/python/torch tests/python/test_process.py::test_pytorch_in_either_order
.PHONY: test-python-torch test-pytorch-version
test-python-torch: python $(PYTORCH_READY)
	"$(PYTORCH_PYTHON)" $(PYTORCH_TESTS)

# That PyTorch may need another Python, so the extension module is built for it. The next
# `make python` turns the build back.
test-pytorch-version: build/pytorch-$(PYTORCH_VERSION)/ready | build/build.ninja
	rm -f build/python/ready
	$(CONFIGURE_FOR)"$(CURDIR)/$(<D)/bin/python"
	$(BUILD) --target hansa_cli python_module
	$(<D)/bin/python $(PYTORCH_TESTS)

examples: packages-demo example-programs python $(TENSORFLOW_READY)
	@for example in $$(grep -l __main__ examples/python/*.py | grep -v /pytorch_); do \
	  echo "== $$example $(EXAMPLE_FLAGS)"; \
	  PYTHONPATH=python "$(TENSORFLOW_PYTHON)" $$example $(EXAMPLE_FLAGS) || exit 1; \
	done

# It is built from the source archive. With the layout and the compiler's name of the usual build,
# ccache has most of it.
wheel: packages-build packages-python
	rm -rf build/wheel
	"$(WHEEL_PYTHON)" -m venv build/wheel/venv
	build/wheel/venv/bin/pip install --quiet --disable-pip-version-check \
	  --requirement tools/wheel-requirements.txt
	build/wheel/venv/bin/python -m build --sdist --no-isolation --outdir build/wheel
	tar --extract --file build/wheel/hansa-*.tar.gz --one-top-level=build/wheel/source --strip-components=1
	CXX="$${CXX:-c++}" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  CCACHE_SLOPPINESS=pch_defines,time_macros build/wheel/venv/bin/python -m build --wheel \
	  --no-isolation --config-setting=build-dir=build --outdir build/wheel build/wheel/source
	PATH="$(CURDIR)/build/wheel/venv/bin:$$PATH" auditwheel repair --exclude "libmpi.so.*" \
	  --wheel-dir dist build/wheel/hansa-*.whl

conformance: shared-folder packages-conformance build/build.ninja
	$(BUILD) --target hansa_cli conformance_test
	HANSA_SHARED="$$(realpath "$(SHARED)")" ctest --preset conformance
	python3 "$(SHARED)/conformance/check" build/bin/hansa

sanitize: build/sanitize/build.ninja
	cmake --build --preset sanitize --parallel $(JOBS) --target test_programs
	ctest --preset sanitize --parallel $(JOBS)

compare-ops: $(PRESET_FOLDER)/build.ninja $(TENSORFLOW_READY)
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target compare_driver
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow --driver $(PRESET_FOLDER)/bin/compare_driver \
	  $(COMPARE_FLAGS)

compare-keras: shared-folder python $(TENSORFLOW_READY)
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

WITH_TFF = NO_GCE_CHECK=true JAX_PLATFORMS=cpu TF_CPP_MIN_LOG_LEVEL=3 PYTHONPATH=python \
  "$(TFF_PYTHON)" -m tools.contained
interop: samples python $(if $(filter build/tff/%,$(TFF_PYTHON)),build/tff/ready)
	$(WITH_TFF) tools.interop_scripts tests/interop/*.py
	$(WITH_TFF) tools.interop_worker build/bin/hansa tests/interop/*.py
	$(WITH_TFF) tools.interop build/samples "$(SHARED)/conformance"

samples: build/build.ninja
	$(BUILD) --target write_samples
	rm -rf build/samples
	build/bin/write_samples build/samples $(CASES)

test-tensorflow: build/build.ninja $(TENSORFLOW_READY)
	$(BUILD) --target engine_checks
	PATH="$(dir $(TENSORFLOW_PYTHON)):$$PATH" NO_GCE_CHECK=true build/bin/engine_checks

test-report: packages-report all
	python3 -m unittest tests/report/browser.py

docs: build/build.ninja
	$(BUILD) --target docs_test
	HANSA_REWRITE_DOCS=1 build/bin/docs_test

docs-tff: python $(if $(filter build/tff/%,$(TFF_PYTHON)),build/tff/ready)
	NO_GCE_CHECK=true JAX_PLATFORMS=cpu PYTHONPATH=python "$(TFF_PYTHON)" -m tools.tff_names

example-programs: build/build.ninja
	$(BUILD) --target examples

benchmarks: build/build.ninja
	$(BUILD) --target benchmarks

EXPERIMENTS = --experiments "$(SHARED)/experiments"
PEERS = --torch-python "$(TORCH_PYTHON)" --jax-python "$(JAX_PYTHON)" --tff-python "$(TFF_PYTHON)"
.PHONY: bench-rounds bench-sweep bench-threads bench-ranks bench-parts bench-keras bench-torch
.PHONY: peers reproduce

bench: bench-rounds bench-threads bench-ranks bench-parts bench-keras bench-torch bench-sweep

bench-rounds bench-sweep: bench-%: shared-folder all build/bench/ready peers
	$(BUILD) --target peak_bench
	build/bench/bin/python -m benchmarks.$* $(EXPERIMENTS) $(PEERS) $(BENCH_FLAGS)

bench-threads bench-ranks: bench-%: shared-folder packages-bench all
	python3 -m benchmarks.$* $(EXPERIMENTS)

bench-parts: shared-folder packages-bench python
	$(BUILD) --target scaling_bench lists_bench aggregators_bench client_state_bench
	build/bin/scaling_bench
	build/bin/lists_bench
	PYTHONPATH=python $(VENV)/bin/python -m benchmarks.python_overhead
	python3 -m benchmarks.memory $(EXPERIMENTS)
	python3 -m benchmarks.privacy $(EXPERIMENTS)
	$(VENV)/bin/python -m benchmarks.population
	build/bin/aggregators_bench
	build/bin/client_state_bench

bench-keras: shared-folder python $(TENSORFLOW_READY)
	"$(TENSORFLOW_PYTHON)" -m pip install --quiet --disable-pip-version-check safetensors
	PYTHONPATH=python "$(TENSORFLOW_PYTHON)" -m benchmarks.keras_rounds $(EXPERIMENTS)

bench-torch: shared-folder python $(PYTORCH_READY)
	PYTHONPATH=python "$(PYTORCH_PYTHON)" -m benchmarks.torch_rounds $(EXPERIMENTS) $(BENCH_FLAGS)

# The benchmark goes on without a peer that cannot be installed, and says so.
peers:
	-$(MAKE) --keep-going packages-bench $(patsubst %/bin/python,%/ready, \
	  $(filter build/%,$(TORCH_PYTHON) $(JAX_PYTHON) $(TFF_PYTHON)))

reproduce: shared-folder all build/bench/ready
	build/bench/bin/python -m benchmarks.reproduce $(EXPERIMENTS) --text "$(SHARED)/data/shakespeare.txt"

format: packages-lint $(VENV)/ready
	@clang-format-14 -i $(CXX_FILES)
	$(VENV)/bin/ruff format

lint: packages-lint python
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
	rm -rf build dist python/hansa/_core python/hansa/_core.*.so

build/build.ninja: CMakePresets.json | packages-build
	cmake --preset release

build/sanitize/build.ninja: CMakePresets.json | packages-build
	cmake --preset sanitize

build/python/ready: $(VENV)/ready | build/build.ninja
	$(CONFIGURE_FOR)"$(CURDIR)/$(VENV)/bin/python"
	mkdir -p $(@D) && touch $@

$(VENV)/ready: tools/requirements.txt | packages-python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

build/tensorflow/ready: tests/tensorflow/requirements.txt | packages-python
	python3 -m venv build/tensorflow
	build/tensorflow/bin/pip install --quiet --disable-pip-version-check \
	  --requirement $<
	touch $@

build/tff/ready: tools/interop-requirements.txt | packages-interop
	python3 -m venv build/tff
	build/tff/bin/pip install --quiet --disable-pip-version-check --requirement $<
	build/tff/bin/pip install --quiet --disable-pip-version-check --no-deps tensorflow-federated==0.87.0
	touch $@

build/torch/ready:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba, or name a Python that has PyTorch with TORCH_PYTHON=..." >&2; exit 1; }
	micromamba create --yes --prefix "$(CURDIR)/build/torch" --channel conda-forge \
	  python=3.12 pytorch-cpu numpy pip
	build/torch/bin/pip install --quiet --disable-pip-version-check pfl
	touch $@

# PyPI's PyTorch brings several gigabytes of CUDA. The range is that of python/hansa/_torch/versions.py.
build/pytorch/ready:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba, or name a Python that has PyTorch with PYTORCH_PYTHON=..." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/build/pytorch" --channel conda-forge \
	  python=$$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())') \
	  "pytorch-cpu>=2.9,!=2.11.*,<2.15" $(PYTORCH_PACKAGES)
	touch $@

build/pytorch-%/ready:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge \
	  "pytorch-cpu=$*" $(PYTORCH_PACKAGES) pip
	$(@D)/bin/pip install --quiet --disable-pip-version-check $$(grep nanobind tools/requirements.txt)
	touch $@

build/jax/ready: | packages-bench
	python3 -m venv build/jax
	build/jax/bin/pip install --quiet --disable-pip-version-check jax
	touch $@

build/bench/ready: benchmarks/requirements.txt | packages-bench
	python3 -m venv build/bench
	build/bench/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

PACKAGE_GROUPS = packages-build packages-demo packages-bench packages-lint \
  packages-conformance packages-interop packages-fuzz packages-python packages-report
.PHONY: $(PACKAGE_GROUPS) shared-folder

$(PACKAGE_GROUPS): packages-%:
	@tools/install-packages $*

shared-folder:
	@test -d "$(SHARED)/experiments" || { \
	  echo "$(SHARED) does not hold the reference material; name its folder with SHARED=..." >&2; exit 1; }
