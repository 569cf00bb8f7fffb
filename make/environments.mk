## The Pythons, each installed when a command first needs it. A variable names your own instead.
##   build/venv        NumPy and the tools; also JAX, unless JAX_PYTHON is set
##   build/tensorflow  TENSORFLOW_PYTHON
##   build/pytorch     PYTORCH_PYTHON, of python3's version and with pytest, pytest-xdist,
##                     transformers and peft. It takes micromamba
##   build/tff         TFF_PYTHON, with TFF 0.87. It takes a python3 below 3.12
##   build/flower      FLOWER_PYTHON, with Flower beside the packages of PYTORCH_PYTHON
##   build/pfl         PFL_PYTHON, likewise

VENV = build/venv
TENSORFLOW_PYTHON ?= build/tensorflow/bin/python
PYTORCH_PYTHON ?= build/pytorch/bin/python
TFF_PYTHON ?= build/tff/bin/python
FLOWER_PYTHON ?= build/flower/bin/python
PFL_PYTHON ?= build/pfl/bin/python
JAX_PYTHON ?= $(VENV)/bin/python

# $(call needs,PYTHON,STAMP) is STAMP if PYTHON is that of STAMP's environment, and else nothing.
needs = $(if $(filter $(dir $2)%,$1),$2)
TENSORFLOW_READY = $(call needs,$(TENSORFLOW_PYTHON),build/tensorflow/ready)
PYTORCH_READY = $(call needs,$(PYTORCH_PYTHON),build/pytorch/ready)
TFF_READY = $(call needs,$(TFF_PYTHON),build/tff/ready)
FLOWER_READY = $(call needs,$(FLOWER_PYTHON),build/flower/ready)
PFL_READY = $(call needs,$(PFL_PYTHON),build/pfl/ready)

PIP_INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check
CONDA_CREATE = micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge \
  numpy pip pytest pytest-xdist safetensors

$(VENV)/ready: tools/requirements.txt
build/tensorflow/ready: tests/tensorflow/requirements.txt
$(VENV)/ready build/tensorflow/ready: | packages-python
	python3 -m venv $(@D)
	$(PIP_INSTALL) --requirement $^
	touch $@

build/tff/ready: tools/interop-requirements.txt | packages-interop
	python3 -m venv $(@D)
	$(PIP_INSTALL) --requirement $<
	$(PIP_INSTALL) --no-deps tensorflow-federated==0.87.0
	touch $@

# PyPI's PyTorch brings several gigabytes of CUDA. The range is that of python/hansa/_torch/versions.py.
build/pytorch/ready:
	@command -v micromamba >/dev/null || { \
	  echo "Install micromamba, or name a Python that has PyTorch with PYTORCH_PYTHON=..." >&2; \
	  exit 1; }
	$(CONDA_CREATE) "pytorch-cpu>=2.9,!=2.11.*,<2.15" \
	  python=$$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
	touch $@

# A copy of that environment with another version, for `make test-pytorch-version`.
build/pytorch-%/ready:
	$(CONDA_CREATE) "pytorch-cpu=$*"
	$(PIP_INSTALL) $$(grep nanobind tools/requirements.txt)
	touch $@

# What only a rare command needs is added by that command, so that the tests do not wait for it.
EXTRA_accounting = dp-accounting==0.6.0
EXTRA_jax = jax
EXTRA_plots = matplotlib
EXTRA_wheel = auditwheel build patchelf pip==26.3.1 scikit-build-core==1.2.1
EXTRA_xla = xla-cpu-pjrt==0.0.1

$(VENV)/with-%: $(VENV)/ready make/environments.mk
	$(PIP_INSTALL) --constraint tools/requirements.txt $(EXTRA_$*)
	touch $@

build/pytorch/with-transformers: build/pytorch/ready make/environments.mk
	$(PIP_INSTALL) transformers==5.27.1 peft==0.22.0
	touch $@

# These see the packages of PYTORCH_PYTHON, so pip fetches no other PyTorch.
PEER_flower = flwr[simulation]==1.42.0
PEER_pfl = pfl==0.6.0
build/flower/ready build/pfl/ready: build/%/ready: $(PYTORCH_READY)
	"$(PYTORCH_PYTHON)" -m venv --system-site-packages $(@D)
	$(PIP_INSTALL) "$(PEER_$*)"
	touch $@

PACKAGE_GROUPS = packages-build packages-demo packages-bench packages-lint \
  packages-conformance packages-interop packages-fuzz packages-python packages-report
.PHONY: $(PACKAGE_GROUPS) shared-folder

$(PACKAGE_GROUPS): packages-%:
	@tools/install-packages $*

shared-folder:
	@test -d "$(SHARED)/experiments" || { \
	  echo "$(SHARED) does not hold the reference material; name its folder with SHARED=..." >&2; exit 1; }
