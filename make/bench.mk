## Benchmarks, which docs/performance.md describes
##   make benchmarks         the programs in benchmarks/, in build/bin/
##   make bench              the next seven
##   make bench-rounds       whole rounds beside JAX, PyTorch, pfl, Flower and TFF, and a large run's
##                           memory and start, with their targets; BENCH_FLAGS=--help for more
##   make bench-sweep        the nearest peers at other widths and batches, and ten times the cohort
##   make bench-threads      the gain from a second thread
##   make bench-ranks        two ranks beside two threads, and the projection to 1,000 ranks
##   make bench-keras        Keras's models beside the built-in ones
##   make bench-xla          the XLA engine on the CPU plugin, beside JAX with the whole round compiled
##   make bench-parts        memory, privacy, data, Python's overhead, and growth with a program's size
##   make bench-language     the tuning of pretrained transformers, beside PyTorch; it downloads them
##   make bench-assets       the memory that a frozen base of 4 GB takes, alone and at three sites
##   make bench-written      algorithms that are written in Python, beside the built-in ones
##   make bench-flower       one NumPyClient in Hansa and in Flower; it takes user namespaces and `ip`
##   make reproduce          the learning results of docs/results.md
##   make gpu-check          the XLA engine's tests and targets on DEVICE, from a wheel or WHEEL; it uses
##                           what GPU_PYTHON has, and GPU_FLAGS=--help tells more
##

BENCH_FLAGS ?=
DEVICE ?= /GPU:0
GPU_PYTHON ?= python3
GPU_FLAGS ?=
WHEEL ?=

EXPERIMENTS = --experiments "$(SHARED)/experiments"
BENCH_DATA = --data "$(SHARED)/data"
ROUNDS = PYTHONPATH=python $(VENV)/bin/python -m benchmarks.rounds $(BENCH_DATA) \
  --torch-python "$(PYTORCH_PYTHON)" --jax-python "$(JAX_PYTHON)" --tff-python "$(TFF_PYTHON)" \
  --flower-python "$(FLOWER_PYTHON)" --pfl-python "$(PFL_PYTHON)"

.PHONY: benchmarks bench bench-rounds bench-sweep bench-threads bench-ranks bench-parts bench-keras
.PHONY: bench-assets bench-written bench-flower bench-language bench-xla gpu-check peers reproduce

benchmarks: build/build.ninja
	$(BUILD) --target benchmarks

bench: bench-rounds bench-threads bench-ranks bench-parts bench-keras bench-xla bench-sweep

# A miss in the first part of either must not cost the second part's figures.
bench-rounds: shared-folder all python peers
	$(BUILD) --target peak_bench
	$(ROUNDS) $(BENCH_FLAGS); rounds=$$?; \
	  $(VENV)/bin/python -m benchmarks.footprint $(BENCH_DATA) && exit $$rounds

NEAREST = --quick --peers torch torch-nchw torch-onednn torch-compile jax-steps jax-scan
bench-sweep: shared-folder all python peers
	$(BUILD) --target peak_bench
	$(ROUNDS) $(NEAREST) --sizes 0.75 1.25 $(BENCH_FLAGS); sizes=$$?; \
	  $(ROUNDS) $(NEAREST) --cohorts 10 $(BENCH_FLAGS) && exit $$sizes

bench-threads bench-ranks: bench-%: shared-folder packages-bench all
	python3 -m benchmarks.$* $(EXPERIMENTS)

bench-parts: shared-folder packages-bench python
	$(BUILD) --target scaling_bench lists_bench aggregators_bench client_state_bench
	build/bin/scaling_bench
	build/bin/lists_bench
	PYTHONPATH=python $(VENV)/bin/python -m benchmarks.python_overhead
	python3 -m benchmarks.memory $(EXPERIMENTS)
	python3 -m benchmarks.privacy $(EXPERIMENTS)
	python3 -m benchmarks.checkpoints
	$(VENV)/bin/python -m benchmarks.population
	build/bin/aggregators_bench
	build/bin/client_state_bench

bench-keras: shared-folder python $(TENSORFLOW_READY)
	PYTHONPATH=python "$(TENSORFLOW_PYTHON)" -m benchmarks.keras_rounds $(BENCH_DATA)

bench-language: python $(call needs,$(PYTORCH_PYTHON),build/pytorch/with-transformers)
	PYTHONPATH=python "$(PYTORCH_PYTHON)" -m benchmarks.language_models $(BENCH_FLAGS)

bench-assets: all python $(PYTORCH_READY)
	PYTHONPATH=python "$(PYTORCH_PYTHON)" -m benchmarks.assets $(BENCH_FLAGS)

bench-written: shared-folder all python
	PYTHONPATH=python $(VENV)/bin/python -m benchmarks.written $(EXPERIMENTS) $(BENCH_FLAGS)

bench-flower: shared-folder python $(FLOWER_READY)
	PYTHONPATH=python "$(FLOWER_PYTHON)" -m benchmarks.flower $(EXPERIMENTS) $(BENCH_FLAGS)

bench-xla: shared-folder packages-bench python $(VENV)/with-xla $(call needs,$(JAX_PYTHON),$(VENV)/with-jax)
	PYTHONPATH=python $(VENV)/bin/python -m benchmarks.xla $(BENCH_DATA) \
	  --jax-python "$(JAX_PYTHON)" $(BENCH_FLAGS)

# With WHEEL it installs nothing from elsewhere, since such a machine may have no network.
gpu-check: $(if $(WHEEL),,wheel)
	"$(GPU_PYTHON)" -m benchmarks.gpu_check --device "$(DEVICE)" $(GPU_FLAGS) \
	  "$(or $(WHEEL),$$(ls -t dist/hansa-*.whl | head -n 1))"

# The benchmark goes on without a peer that cannot be installed, and says so.
peers:
	-$(MAKE) --keep-going packages-bench $(PYTORCH_READY) $(PFL_READY) $(FLOWER_READY) \
	  $(call needs,$(JAX_PYTHON),$(VENV)/with-jax) $(TFF_READY)

reproduce: shared-folder all $(VENV)/with-plots
	$(VENV)/bin/python -m benchmarks.reproduce $(EXPERIMENTS) --text "$(SHARED)/data/shakespeare.txt"
	$(VENV)/bin/python -m benchmarks.published --mnist "$(SHARED)/data/mnist"
