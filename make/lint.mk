## Style
##   make format             format C++ and Python
##   make lint               formatting, layering, the docs' links, ruff, mypy, the tests of tools/,
##                           and clang-tidy on what differs from the commit BASE
##

BASE ?=
CXX_FILES = $(shell find src cli python/bindings tests examples benchmarks -name '*.h' -o -name '*.cc')

.PHONY: format lint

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
	$(VENV)/bin/python -m tools.check_imports python/hansa
	$(VENV)/bin/python -m tools.check_docs
	$(BUILD) --target protos
	$(VENV)/bin/python -m tools.tidy --jobs $(JOBS) --base "$(BASE)"
