## Building
##   make                    build/bin/hansa, optimised
##   make demo               train on Fashion-MNIST by federated averaging
##   make python             the extension module, for PYTHONPATH=python build/venv/bin/python
##   make example-programs   the C++ programs in examples/, in build/bin/
##   make wheel              a wheel in dist/ that carries its libraries, for the Python WHEEL_PYTHON
##   make install            the program, the library and its CMake package, in PREFIX
##   make docs               write the generated parts of docs/ anew
##   make docs-tff           write the table of names in docs/from-tff.md anew from TFF 0.87
##   make clean              remove all that was built, the Pythons included
##

PREFIX ?= /usr/local
WHEEL_PYTHON ?= python3

# With paths relative to it, the wheel's build finds in ccache what `make` has compiled.
export CCACHE_BASEDIR ?= $(CURDIR)

BUILD = cmake --build --preset release --parallel $(JOBS)
CONFIGURE_FOR = cmake --preset release -U '*Python*' -U 'nanobind_*' -U 'NB_*' \
  -D HANSA_BUILD_PYTHON=ON -D Python_EXECUTABLE=

.PHONY: all demo python example-programs wheel install docs docs-tff clean

all: build/build.ninja
	$(BUILD)

demo: packages-demo all
	build/bin/hansa train examples/fashion_mnist.toml

python: build/python/ready
	$(BUILD) --target hansa_cli python_module

example-programs: build/build.ninja
	$(BUILD) --target examples

# It is built from the source archive. With the layout and the compiler's name of the usual build,
# ccache has most of it.
wheel: packages-build $(VENV)/with-wheel
	rm -rf build/wheel
	$(VENV)/bin/python -m build --sdist --no-isolation --outdir build/wheel
	tar --extract --file build/wheel/hansa-*.tar.gz --one-top-level=build/wheel/source --strip-components=1
	CXX="$${CXX:-c++}" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  CCACHE_SLOPPINESS=pch_defines,time_macros \
	  $(VENV)/bin/python -m pip --python "$$(command -v "$(WHEEL_PYTHON)")" wheel --verbose --no-deps \
	  --config-settings=build-dir=build --wheel-dir build/wheel build/wheel/source
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" auditwheel repair --exclude "libmpi.so.*" \
	  --wheel-dir dist build/wheel/hansa-*.whl

install: all
	cmake --install build --prefix "$(PREFIX)"

docs: build/build.ninja
	$(BUILD) --target docs_test
	HANSA_REWRITE_DOCS=1 build/bin/docs_test

docs-tff: python $(TFF_READY)
	NO_GCE_CHECK=true JAX_PLATFORMS=cpu PYTHONPATH=python "$(TFF_PYTHON)" -m tools.tff_names

clean:
	rm -rf build dist python/hansa/_core python/hansa/_core.*.so

build/build.ninja: CMakePresets.json | packages-build
	cmake --preset release

build/sanitize/build.ninja: CMakePresets.json | packages-build
	cmake --preset sanitize

build/python/ready: $(VENV)/ready | build/build.ninja
	$(CONFIGURE_FOR)"$(CURDIR)/$(VENV)/bin/python"
	mkdir -p $(@D) && touch $@
