# make            builds build/tscript, and installs nothing
# make demo       runs the Ruby example
# make install    installs under PREFIX, and DESTDIR; make uninstall undoes that
# make deb        makes a Debian package in build/
# make dist       makes an archive in build/ that runs on any Linux
# make image      makes an OCI image of that archive, with no container engine
# make runner     builds only what --remote sends to a host
# make check      runs the unit and language tests, which are quick
# make test       runs the tests of this machine and the default guest; TESTS='-k ruby' picks some
# make test-all   also runs the rest; PARTS='interpreters 6.12' picks some
# make lint       checks formatting, and runs the linters and type checks
# make bench      measures tscript beside bpftrace, uftrace, perf and LTTng; needs root
# make soak       repeats the runs that must succeed every time
# make stap-examples   loads SystemTap's own examples in the guest; RUNTIME=kmod as modules
# make fuzz       runs each fuzzer for FUZZ_SECONDS; FUZZERS='rtt bundle' picks some
# make sanitize   runs the tests on a build with ASan and UBSan
# All but make, make install and make uninstall fetch whichever Debian packages they lack.
# With ARCH=MACHINE, make, runner, install, deb, dist and image are for that machine, in build/MACHINE/, and fetch a cross compiler.

# Other projects' builds leave ARCH in the environment, so only the command line sets it.
ARCH :=
BUILD ?= build
include scripts/machines.mk
OUTPUT := $(BUILD)$(CROSS:%=/%)
# The other machines whose runners a package carries
RUNNERS ?= $(OTHER_MACHINES)
PREFIX ?= /usr/local
DEB_FOLDER ?= $(BUILD)
DIST_FOLDER ?= $(BUILD)
LLVM ?= /usr/lib/llvm-19/bin
PYTHON ?= /usr/bin/python3
TEST_JOBS ?= 2
FUZZ_SECONDS ?= 300
PARTS ?= default slow interpreters cpython 6.12 arm64 debian-13 sanitizers
ifeq ($(filter -j%,$(MAKEFLAGS)),)
JOBS := -j$(shell nproc)
endif
BUILD_RULES = @$(MAKE) --no-print-directory $(JOBS) -f scripts/build.mk ARCH=$(ARCH) BUILD=$(BUILD) LLVM=$(LLVM) PYTHON=$(PYTHON)
# With another kernel in the guest, the tests that do not use it have nothing new to say.
PYTEST = $(PYTHON) -B -m pytest -n $(TEST_JOBS) $(if $(TSCRIPT_GUEST_SERIES),--needing guest)

.PHONY: all native runner runners packages demo install uninstall deb deb-packages dist image stap-examples fuzz sanitize lint format bench clean
.PHONY: check test soak test-all test-default test-slow test-interpreters test-cpython test-6.12 test-arm64 test-debian-13 test-sanitizers
.NOTPARALLEL:

all:
	@scripts/packages check build
	+$(BUILD_RULES) programs

runner:
	@scripts/packages check build
	+$(BUILD_RULES) runner

runners: packages
	+@for machine in $(RUNNERS); do $(BUILD_RULES:@%=%) ARCH=$$machine runner || exit; done

# Packaging asks tscript for its version and its options, so it needs one that runs here.
native:
ifneq ($(CROSS),)
	+$(BUILD_RULES) ARCH= programs
endif

install deb dist image: export NATIVE_BUILD = $(BUILD)
ifneq ($(CROSS),)
install deb dist image: export SYSROOT = $(BUILD)/sysroot-$(CROSS)
install deb dist image: export STRIP = $($(CROSS)_TRIPLE)-strip
else
unexport SYSROOT
endif

packages:
	@scripts/packages install build

demo:
	@scripts/packages install build demo
	+$(BUILD_RULES) programs
	cd examples && $(abspath $(BUILD))/tscript rubystack.tp -c "/usr/bin/ruby factorial.rb 5"

# The environment carries any path to the shell unchanged.
install uninstall: export INSTALL_ROOT = $(DESTDIR)$(PREFIX)

install: all native
	@packaging/install add "$$INSTALL_ROOT" $(OUTPUT)
	@echo "Installed $$INSTALL_ROOT/bin/tscript"

uninstall:
	@packaging/install remove "$$INSTALL_ROOT"

deb: deb-packages all native runners
	@packaging/deb $(OUTPUT) $(DEB_FOLDER) $($(MACHINE)_PACKAGES) $($(MACHINE)_TRIPLE)

deb-packages:
	@scripts/packages install build deb

dist: packages all native runners
	@packaging/dist $(OUTPUT) $(DIST_FOLDER) $($(MACHINE)_TRIPLE)

# An image is known by its digest, so no date in it may depend on when it was made.
image: export SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),0)
image: packages all native runners
	@archive=$$(packaging/dist $(OUTPUT) $(DIST_FOLDER) $($(MACHINE)_TRIPLE)) && packaging/image "$$archive"

check:
	@scripts/packages install build check
	+$(BUILD_RULES) programs unit-tests
	@TSCRIPT_BUILD=$(abspath $(BUILD)) $(PYTEST) testsuite/unit testsuite/language $(TESTS)

test test-slow test-interpreters test-cpython soak:
	@scripts/packages install build test $(if $(filter test-cpython,$@),cpython)
	+$(BUILD_RULES) programs fuzzers unit-tests
	+$(if $(and $(filter test,$@),$(filter arm64,$(OTHER_MACHINES))),$(BUILD_RULES) ARCH=arm64 programs)
	@TSCRIPT_BUILD=$(abspath $(BUILD)) $(PYTEST) testsuite --part $(patsubst test,default,$(@:test-%=%)) $(TESTS)

# A part that fails does not keep the others from running.
test-all:
	@failed=; for part in $(PARTS); do $(MAKE) --no-print-directory test-$$part || failed="$$failed $$part"; done; \
	    [ -z "$$failed" ] || { echo "These parts failed:$$failed"; exit 1; }; echo "These parts passed: $(PARTS)"

test-default: test
test-sanitizers: sanitize

test-debian-13:
	@scripts/packages install debian
	@testsuite/in-debian trixie $(BUILD)/debian-13 demo test TEST_JOBS=$(TEST_JOBS)

# Scripts for the guest's kernel are compiled here, where that is quick. The other tests run wholly in the guest.
test-arm64: export TSCRIPT_BUILD = $(abspath $(BUILD))
test-arm64:
	@scripts/packages install build test
	+$(BUILD_RULES) programs
	+$(BUILD_RULES) ARCH=arm64 programs runner
	@status=0; \
	    $(PYTEST) testsuite --part arm64 $(TESTS) || status=1; \
	    for series in '' 6.12; do \
	        TSCRIPT_GUEST_SERIES=$$series TSCRIPT_GUEST_MACHINE=arm64 TSCRIPT_TEST_TIMEOUT=600 $(PYTEST) testsuite/kernel $(TESTS) || status=1; \
	    done; \
	    testsuite/in-arm64 python3 -m pytest $(addprefix testsuite/,language user kernel) $(TESTS) || status=1; \
	    TSCRIPT_GUEST_SERIES=6.12 TSCRIPT_GUEST_FLAVOUR=arm64-16k $(PYTEST) testsuite/tools/test_arm64.py || status=1; \
	    TSCRIPT_GUEST_CPU=max,pauth-impdef=on testsuite/in-arm64 python3 -m pytest testsuite/user/unharmed/test_arm64_patches.py || status=1; \
	    exit $$status

test-6.12:
	@TSCRIPT_GUEST_SERIES=6.12 $(MAKE) --no-print-directory test

stap-examples:
	@scripts/packages install build test
	+$(BUILD_RULES) programs
	@TSCRIPT_BUILD=$(abspath $(BUILD)) $(PYTHON) -B testsuite/lib/systemtap_examples.py $(RUNTIME)

fuzz:
	@scripts/packages install build test
	+$(BUILD_RULES) programs fuzzers
	@TSCRIPT_BUILD=$(abspath $(BUILD)) $(PYTHON) -B testsuite/lib/fuzzing.py $(FUZZ_SECONDS) $(FUZZERS)

# Reports go straight into /tmp, where any user can write, also in the guest. The links share what has no need of a second build.
sanitize: REPORT_PREFIX = /tmp/tscript-sanitizer-$(firstword $(shell echo $(abspath $(BUILD)) | cksum))
sanitize:
	@scripts/packages install build test
	+$(BUILD_RULES) programs fuzzers
	+$(BUILD_RULES) BUILD=$(BUILD)/sanitize REPORT_PREFIX=$(REPORT_PREFIX) programs unit-tests
	@cd $(BUILD) && mkdir -p guest && ln -sf ../fuzz ../guest sanitize
	@rm -rf $(REPORT_PREFIX).* $(BUILD)/sanitize/reports
	@TSCRIPT_BUILD=$(abspath $(BUILD))/sanitize TSCRIPT_REPORT_PREFIX=$(REPORT_PREFIX) TSCRIPT_TEST_TIMEOUT=600 PYTHONPATH=testsuite \
	    $(PYTEST) testsuite -p sanitizers.reports $(TESTS)

lint format:
	@scripts/packages install build lint
	+$(BUILD_RULES) $@

bench:
	@scripts/packages install build bench test
	+$(BUILD_RULES) programs
	+$(if $(filter instructions,$(or $(CASES),instructions)),$(BUILD_RULES) ARCH=arm64 programs)
	@$(PYTHON) -B bench/run.py $(BUILD) $(CASES)

clean:
	rm -rf $(OUTPUT)
