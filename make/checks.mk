## Slow checks
##   make check-all          each of CHECKS, even if one fails; by default the next four
##   make sanitize           the tests under AddressSanitizer and UndefinedBehaviorSanitizer
##   make compare-ops        every op beside TensorFlow's; PRESET=sanitize, COMPARE_FLAGS=--help for more
##   make interop            the same scripts under Hansa and TensorFlow Federated 0.87, and each one's
##                           files in the other; and TFF with `hansa worker` as its runtime
##   make fuzz               each fuzzer in FUZZERS, for FUZZ_SECONDS
##   make compare-keras      the results and the speed of Keras's train steps, beside TensorFlow's
##   make compare-accounting  epsilon over a grid, beside Google's dp-accounting
##   make test-tensorflow    the tests of the engine that runs on TensorFlow
##   make test-report        the page of `hansa report`, in headless Chromium
##

CHECKS ?= sanitize compare-ops interop fuzz
PRESET ?= release
COMPARE_FLAGS ?=
FUZZERS ?= computation value graph text json type data
FUZZ_SECONDS ?= 60

CASES = $(wildcard $(SHARED)/conformance)
PRESET_FOLDER = $(patsubst %/release,%,build/$(PRESET))

.PHONY: check-all sanitize compare-ops interop fuzz samples
.PHONY: compare-keras compare-accounting test-tensorflow test-report

check-all:
	@status=0 report=; \
	for check in $(CHECKS); do \
	  start=$$(date +%s) outcome=passed; \
	  $(MAKE) $$check || { outcome=FAILED status=1; }; \
	  report="$$report $$outcome $$check $$(($$(date +%s) - start))"; \
	done; \
	printf '%s  %-20s %6d s\n' $$report; \
	exit $$status

sanitize: build/sanitize/build.ninja
	cmake --build --preset sanitize --parallel $(JOBS) --target test_programs
	ctest --preset sanitize --parallel $(JOBS)

compare-ops: $(PRESET_FOLDER)/build.ninja $(TENSORFLOW_READY)
	cmake --build --preset $(PRESET) --parallel $(JOBS) --target compare_driver
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow --driver $(PRESET_FOLDER)/bin/compare_driver \
	  $(COMPARE_FLAGS)

WITH_TFF = NO_GCE_CHECK=true JAX_PLATFORMS=cpu TF_CPP_MIN_LOG_LEVEL=3 PYTHONPATH=python \
  "$(TFF_PYTHON)" -m tools.contained
interop: samples python $(TFF_READY)
	$(WITH_TFF) tools.interop_scripts tests/interop/*.py
	$(WITH_TFF) tools.interop_worker build/bin/hansa tests/interop/*.py
	$(WITH_TFF) tools.interop build/samples "$(SHARED)/conformance"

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

samples: build/build.ninja
	$(BUILD) --target write_samples
	rm -rf build/samples
	build/bin/write_samples build/samples $(CASES)

compare-keras: shared-folder python $(TENSORFLOW_READY)
	$(BUILD) --target compare_driver
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow.keras_steps
	"$(TENSORFLOW_PYTHON)" -m benchmarks.keras_steps

compare-accounting: all $(VENV)/with-accounting
	$(VENV)/bin/python -m tools.check_accounting

test-tensorflow: build/build.ninja $(TENSORFLOW_READY)
	$(BUILD) --target engine_checks
	PATH="$(dir $(TENSORFLOW_PYTHON)):$$PATH" NO_GCE_CHECK=true build/bin/engine_checks

test-report: packages-report all
	python3 -m unittest tests/report/browser.py
