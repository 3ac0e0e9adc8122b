# A table of contents: the logic is in scripts/ and tests/.  See docs/working.md.

PYTHON           ?= /usr/bin/python3
FLAVOUR          ?= patched
INSTALL_PACKAGES ?= yes
install = $(if $(filter yes,$(INSTALL_PACKAGES)),@scripts/install-packages $(1))
VENV := build/venv

.PHONY: help packages demo shell test bench lint build tree export series clean
.NOTPARALLEL:

help: ## list the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

packages:
	$(call install)

demo: packages ## build, boot a 4-node host under QEMU, and show node affinity at work
	@$(PYTHON) -m tests.lab.demo

shell: packages ## a dom0 prompt on an emulated host [HOST=crossed SCHED=credit2 FLAVOUR=patched]
	@$(PYTHON) -m tests.lab.shell --flavour '$(FLAVOUR)' $(if $(HOST),--host '$(HOST)') $(if $(SCHED),--sched '$(SCHED)')

test: packages ## run the tests [ARGS='-k pool']
	$(call install,python3-matplotlib valgrind)
	@$(PYTHON) -m tests.prepare
	@$(PYTHON) -m pytest --numprocesses 2 --dist loadfile $(ARGS)

bench: packages ## the benchmark, into build/bench [CASE='even-*' SCHED=credit PART=lab|sim|placement]
	$(call install,python3-matplotlib valgrind)
	@$(PYTHON) -m tests.bench $(if $(CASE),--case '$(CASE)') $(if $(SCHED),--sched '$(SCHED)') $(if $(PART),--part '$(PART)') $(ARGS)

lint: packages ## ruff, mypy and shellcheck
	$(call install,python3-matplotlib python3-venv shellcheck)
	@test -x $(VENV)/bin/pip || $(PYTHON) -m venv --system-site-packages $(VENV)
	@$(VENV)/bin/pip install --quiet --requirement requirements-lint.txt
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	shellcheck $$(git grep -lE '^#!/(bin/sh|usr/bin/env bash)')

build: packages ## an install tree in build/FLAVOUR/dist [FLAVOUR=patched|stock|debug]
	@$(PYTHON) -m scripts.build '$(FLAVOUR)'

tree: packages ## Xen with a commit a patch, in build/tree
	@$(PYTHON) -m scripts.tree

export: ## store the commits of build/tree as the series
	@$(PYTHON) -m scripts.tree export

series: packages ## the series as mail, in build/series
	@$(PYTHON) -m scripts.mail

clean: ## remove what was compiled; keeps downloads, results and build/tree
	rm -rf build/patched build/stock build/debug build/lab build/sim
