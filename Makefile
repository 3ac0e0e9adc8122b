# A table of contents: the logic is in scripts/ and tests/.  See docs/working.md.

FLAVOUR          ?= patched
INSTALL_PACKAGES ?= yes
# Everything runs in a Debian 13 system under build/.  Debian's packages are built in a second one.
LAB       := scripts/debian13 lab
PACKAGING := scripts/debian13 packaging
PYTHON    := $(LAB) python3
install    = @$(LAB) scripts/install-packages
VENV := build/venv
ON_THIS_MACHINE := bubblewrap debian-archive-keyring mmdebstrap uidmap
BUILDING := acpica-tools bison busybox-static ccache cpio flex gcc gdb git libc6-dev liblzma-dev \
	libncurses-dev libyajl-dev libzstd-dev make perl pkgconf python3 python3-dev python3-pexpect \
	python3-setuptools qemu-system-x86 uuid-dev xz-utils zlib1g-dev zstd
TESTING := abigail-tools dpkg-dev python3-matplotlib python3-pytest python3-pytest-xdist python3-scipy \
	sysbench valgrind
# For our libvirt driver alone.
DRIVER := libglib2.0-dev libgnutls28-dev libjson-c-dev libtirpc-dev libxml2-dev libxml2-utils meson \
	python3-docutils xsltproc libvirt-clients libvirt-daemon
# For a real HVM guest.  Debian's QEMU for Xen is only unpacked, and needs the library.
BOOTING := libspice-server1 mtools syslinux
BOCHS := bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso

.PHONY: help machine packages demo shell test test-slow bench stress fuzz lint build deb check-deb
.PHONY: libvirt check-libvirt tree export series check-series check-release clean
.NOTPARALLEL:

help: ## list the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

machine:
	$(if $(filter yes,$(INSTALL_PACKAGES)),@[ -n "$$DEBIAN13" ] || scripts/install-packages $(ON_THIS_MACHINE))

packages: machine
	$(install) $(BUILDING)

demo: packages ## build, boot a NUMA host under QEMU, and show node affinity at work
	@$(PYTHON) -m tests.lab.demo

shell: packages ## a dom0 prompt on an emulated host [HOST=crossed SCHED=credit2 FLAVOUR=patched WITH='ballooned smt iommu']
	@$(PYTHON) -m tests.lab.shell --flavour '$(FLAVOUR)' $(if $(HOST),--host '$(HOST)') $(if $(SCHED),--sched '$(SCHED)') \
		--with $(WITH)

test: packages ## run the tests [ARGS='-k pool']
	$(install) $(TESTING) $(DRIVER)
	@$(PYTHON) -m tests.prepare
	@$(PYTHON) -m pytest --numprocesses 2 --dist loadscope $(ARGS)

test-slow: packages ## the tests that would make `make test` too long: more hosts, Linux guests, the demo
	$(install) $(BOOTING)
	@$(MAKE) --no-print-directory test ARGS="-m slow $(ARGS)"

bench: packages ## the benchmark, into build/bench [CASE='even-*' SCHED=credit PART=lab|sim|servers|planner|hosts|caches|cache-hosts|placement|balance|move|wide|scale ACCEL=kvm]
	$(install) $(TESTING) $(BOOTING)
	@$(PYTHON) -m tests.bench $(if $(CASE),--case '$(CASE)') $(if $(SCHED),--sched '$(SCHED)') \
		$(if $(PART),--part '$(PART)') $(if $(ACCEL),--accel '$(ACCEL)') $(ARGS)

stress: packages ## long runs of random operations on a hypervisor with UBSAN, and moves on EPT [SEED=1]
	$(install) $(TESTING) $(BOOTING) $(BOCHS)
	@$(PYTHON) -m scripts.build ubsan hypervisor
	@$(PYTHON) -m pytest --numprocesses 2 -m stress -rP $(ARGS)

fuzz: packages ## libFuzzer on the parser of node lists, for a minute
	$(install) clang libclang-rt-dev
	@mkdir -p build/fuzz/corpus
	$(LAB) clang -g -O1 -Wall -Werror -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-Itools/xl tests/unit/fuzz_nodelist.c tools/xl/numa/nodelist.c -o build/fuzz/nodelist
	$(LAB) env -C build/fuzz ./nodelist -max_total_time=60 -max_len=200 -verbosity=0 -print_final_stats=1 corpus

lint: packages ## ruff, mypy and shellcheck
	$(install) python3-matplotlib python3-scipy python3-venv shellcheck
	@test -x $(VENV)/bin/pip || $(PYTHON) -m venv --system-site-packages $(VENV)
	@$(LAB) $(VENV)/bin/pip install --quiet --requirement requirements-lint.txt
	$(LAB) $(VENV)/bin/ruff check
	$(LAB) $(VENV)/bin/ruff format --check
	$(LAB) $(VENV)/bin/mypy
	$(LAB) shellcheck $$(git grep -lE '^#!/(bin/sh|usr/bin/env bash)')

build: packages ## an install tree in build/FLAVOUR/dist [FLAVOUR=patched|stock|debug|first]
	@$(PYTHON) -m scripts.build '$(FLAVOUR)'

deb: machine ## Debian 13's newest Xen packages with the series, in build/deb
	@$(PACKAGING) scripts/install-packages build-essential ccache git python3
	@$(PACKAGING) python3 -m scripts.deb

check-deb: packages ## install those packages with apt, and boot them, with Debian's own xl and libvirt too
	$(install) $(TESTING) $(DRIVER) $(ON_THIS_MACHINE) systemd
	@$(PYTHON) -m pytest -m packages $(ARGS)

libvirt: packages ## Debian 13's newest libvirt packages with <numatune> for Xen, in build/libvirt
	@$(PYTHON) -m scripts.build patched tools >/dev/null
	@$(PACKAGING) scripts/install-packages build-essential ccache git python3
	@$(PACKAGING) python3 -m scripts.libvirt

check-libvirt: packages ## install those packages and Xen's with apt, and drive them with virsh
	$(install) $(TESTING) $(DRIVER) $(ON_THIS_MACHINE)
	@$(PYTHON) -m pytest -m libvirt $(ARGS)

tree: packages ## Xen with a commit a patch, in build/tree [PART=libvirt]
	@$(PYTHON) -m scripts.tree '$(PART)'

export: ## store the commits of build/tree as the series [PART=libvirt]
	@$(PYTHON) -m scripts.tree export '$(PART)'

series: packages ## the series as mail, in build/series [PART=affinity|fixes|planner|placement|move|libvirt]
	@$(PYTHON) -m scripts.mail '$(PART)'

check-series: packages ## build each patch and part, then with the option off, XSM, the shim and Arm64 [PART= FROM=1]
	$(install) checkpolicy gcc-aarch64-linux-gnu
	@$(PYTHON) -m scripts.check_series $(or $(FROM),1) '$(PART)'

check-release: packages ## check that what the last release's docs show, and what it stored, still works
	$(install) $(TESTING) $(DRIVER)
	@$(PYTHON) -m pytest -m 'release or stored' $(ARGS)

clean: ## remove what was compiled; keeps downloads, results, build/debian13 and build/tree
	rm -rf build/patched build/stock build/debug build/ubsan build/first build/check build/fuzz build/lab build/sim \
		build/libvirt-driver
