# The project's commands, a file for each job in make/. `make help` prints their lines that start
# with two hashes. Each command installs the packages that it lacks; CMake does the building.

SHARED ?= ../shared
JOBS ?= $(shell nproc)

.DEFAULT_GOAL = all
.NOTPARALLEL:

COMMANDS = make/build.mk make/test.mk make/lint.mk make/checks.mk make/bench.mk
include make/environments.mk $(COMMANDS)

.PHONY: help
help:
	@sed -n 's/^## \?//p' $(COMMANDS) make/environments.mk
