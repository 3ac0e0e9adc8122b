# A table of contents: the logic is in scripts/ and tests/.  See docs/working.md.

PYTHON           ?= /usr/bin/python3
FLAVOUR          ?= patched
INSTALL_PACKAGES ?= yes
install = $(if $(filter yes,$(INSTALL_PACKAGES)),@scripts/install-packages $(1))
VENV := build/venv
TESTING := python3-matplotlib python3-scipy valgrind sysbench abigail-tools dpkg-dev
# What Debian's xen package needs beyond our own build.
PACKAGING := build-essential debhelper dh-exec dh-python file rdfind lsb-release bcc gcc-multilib \
	libext2fs-dev seabios libaio-dev pkg-config libzstd-dev pandoc ocaml ocaml-findlib

.PHONY: help packages demo shell test test-slow bench stress fuzz lint build deb check-deb
.PHONY: libvirt check-libvirt tree export series check-series check-release clean
.NOTPARALLEL:

help: ## list the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

packages:
	$(call install)

demo: packages ## build, boot a NUMA host under QEMU, and show node affinity at work
	@$(PYTHON) -m tests.lab.demo

shell: packages ## a dom0 prompt on an emulated host [HOST=crossed SCHED=credit2 FLAVOUR=patched WITH='ballooned smt iommu']
	@$(PYTHON) -m tests.lab.shell --flavour '$(FLAVOUR)' $(if $(HOST),--host '$(HOST)') $(if $(SCHED),--sched '$(SCHED)') \
		--with $(WITH)

test: packages ## run the tests [ARGS='-k pool']
	$(call install,$(TESTING))
	@$(PYTHON) -m tests.prepare
	@$(PYTHON) -m pytest --numprocesses 2 --dist loadscope $(ARGS)

test-slow: ## the tests that would make `make test` too long: more hosts, Linux guests, the demo
	@$(MAKE) --no-print-directory test ARGS="-m slow $(ARGS)"

bench: packages ## the benchmark, into build/bench [CASE='even-*' SCHED=credit PART=lab|sim|hosts|placement|balance|move|wide ACCEL=kvm]
	$(call install,$(TESTING) syslinux mtools)
	@$(PYTHON) -m tests.bench $(if $(CASE),--case '$(CASE)') $(if $(SCHED),--sched '$(SCHED)') \
		$(if $(PART),--part '$(PART)') $(if $(ACCEL),--accel '$(ACCEL)') $(ARGS)

stress: packages ## long runs of random operations, on a hypervisor with UBSAN [SEED=1]
	$(call install,$(TESTING) syslinux mtools)
	@$(PYTHON) -m scripts.build ubsan hypervisor
	@$(PYTHON) -m pytest --numprocesses 2 -m stress -rP $(ARGS)

fuzz: packages ## libFuzzer on the parser of node lists, for a minute
	$(call install,clang-14 libclang-rt-14-dev)
	@mkdir -p build/fuzz/corpus
	clang-14 -g -O1 -Wall -Werror -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-Itools/xl tests/unit/fuzz_nodelist.c tools/xl/xl_nodelist.c -o build/fuzz/nodelist
	cd build/fuzz && ./nodelist -max_total_time=60 -max_len=200 -verbosity=0 -print_final_stats=1 corpus

lint: packages ## ruff, mypy and shellcheck
	$(call install,python3-matplotlib python3-scipy python3-venv shellcheck)
	@test -x $(VENV)/bin/pip || $(PYTHON) -m venv --system-site-packages $(VENV)
	@$(VENV)/bin/pip install --quiet --requirement requirements-lint.txt
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	shellcheck $$(git grep -lE '^#!/(bin/sh|usr/bin/env bash)')

build: packages ## an install tree in build/FLAVOUR/dist [FLAVOUR=patched|stock|debug]
	@$(PYTHON) -m scripts.build '$(FLAVOUR)'

deb: packages ## Debian's Xen packages with the series, in build/deb [XEN_VERSION=newest]
	$(call install,$(PACKAGING))
	@$(PYTHON) -m scripts.deb

check-deb: packages ## boot those packages, with Debian's own xl and libvirt too
	$(call install,$(TESTING) libvirt-clients)
	@$(PYTHON) -m pytest -m packages $(ARGS)

libvirt: packages ## Debian's libvirt packages with <numatune> for Xen, in build/libvirt [XEN_VERSION=newest]
	$(call install,build-essential $$($(PYTHON) -m scripts.libvirt dependencies))
	@$(PYTHON) -m scripts.libvirt

check-libvirt: packages ## drive those packages with virsh
	$(call install,$(TESTING) libvirt-clients)
	@$(PYTHON) -m pytest -m libvirt $(ARGS)

tree: packages ## Xen with a commit a patch, in build/tree [PART=libvirt]
	@$(PYTHON) -m scripts.tree '$(PART)'

export: ## store the commits of build/tree as the series [PART=libvirt]
	@$(PYTHON) -m scripts.tree export '$(PART)'

series: packages ## the series as mail, in build/series [PART=affinity|fixes|move|libvirt]
	@$(PYTHON) -m scripts.mail '$(PART)'

check-series: packages ## build each patch and part, then with the option off, XSM, the shim and Arm64 [PART= FROM=1]
	$(call install,checkpolicy)
	@$(PYTHON) -m scripts.check_series $(or $(FROM),1) '$(PART)'

check-release: packages ## build the last release, and check that its tools and files still work
	$(call install,$(TESTING))
	@$(PYTHON) -m pytest -m release $(ARGS)

clean: ## remove what was compiled; keeps downloads, results and build/tree
	rm -rf build/patched build/stock build/debug build/ubsan build/check build/fuzz build/lab build/sim \
		build/release
