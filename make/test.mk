## Tests
##   make test               the tests of C++, and those of Python that need no other framework
##   make test-python        only the second of those
##   make test-python-tensorflow  Python's tests with TensorFlow, and the examples' short forms
##   make test-python-torch  the tests and the example of PyTorch's models
##   make test-xla           the tests that need XLA's CPU plugin or JAX
##   make test-xla-torch     PyTorch's models on that plugin
##   make test-pytorch-version  the same on PYTORCH_VERSION, such as 2.9
##   make examples           examples/python/ in full, but for PyTorch's; EXAMPLE_FLAGS=--short for less
##   make conformance        the checks against the reference material in SHARED
##

PYTORCH_VERSION ?= 2.9
EXAMPLE_FLAGS ?=

.PHONY: test test-python test-python-tensorflow test-python-torch test-pytorch-version
.PHONY: test-xla test-xla-torch examples conformance

test: build/build.ninja
	$(BUILD) --target test_programs
	ctest --preset release --parallel $(JOBS)
	$(MAKE) test-python

test-python: python
	$(VENV)/bin/python -m pytest --quiet --ignore tests/python/tensorflow --ignore tests/python/torch \
	  --ignore tests/python/jax --ignore tests/python/xla

test-python-tensorflow: python $(TENSORFLOW_READY)
	"$(TENSORFLOW_PYTHON)" -m pytest --quiet tests/python/tensorflow
	$(MAKE) examples EXAMPLE_FLAGS=--short

CPU_PLUGIN = $$(realpath $(VENV)/lib/python*/site-packages/xla_plugins/xla_cpu_pjrt)
XLA_MODELS = -m pytest --quiet tests/python/xla/test_models.py
# The programs find the plugin through the python3 in PATH.
test-xla: python $(VENV)/with-xla $(VENV)/with-jax $(TENSORFLOW_READY)
	$(BUILD) --target hansa_cli xla_checks compare_driver
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" HANSA_XLA_CACHE= build/bin/xla_checks
	HANSA_XLA_CACHE= HANSA_SHARED="$(SHARED)" $(VENV)/bin/python -m pytest --quiet \
	  tests/xla tests/python/xla tests/python/jax
	"$(TENSORFLOW_PYTHON)" -m tests.tensorflow --xla --xla-plugin "$(CPU_PLUGIN)" $(COMPARE_FLAGS)
	HANSA_TEST_PLUGIN="$(CPU_PLUGIN)" "$(TENSORFLOW_PYTHON)" $(XLA_MODELS)::test_keras

test-xla-torch: python $(VENV)/with-xla $(call needs,$(PYTORCH_PYTHON),build/pytorch/with-transformers)
	HANSA_TEST_PLUGIN="$(CPU_PLUGIN)" "$(PYTORCH_PYTHON)" $(XLA_MODELS) -k pytorch -p no:logging

PYTORCH_TESTS = -m pytest --quiet -p no:logging --numprocesses $(JOBS) --maxprocesses 4 \
  tests/python/torch tests/python/test_process.py::test_pytorch_in_either_order
test-python-torch: python $(call needs,$(PYTORCH_PYTHON),build/pytorch/with-transformers)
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

conformance: shared-folder packages-conformance build/build.ninja
	$(BUILD) --target hansa_cli conformance_test
	HANSA_SHARED="$$(realpath "$(SHARED)")" ctest --preset conformance
	python3 "$(SHARED)/conformance/check" build/bin/hansa
