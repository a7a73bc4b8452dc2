# hotpatch-build on Debian's source packages, which it downloads. FIXES='01 07' picks some.
REAL := $(abspath $(BUILD))/real
REDIS_NEEDS := dpkg-dev tcl procps libhiredis-dev libjemalloc-dev liblua5.1-0-dev liblzf-dev libssl-dev \
	lua-bitop-dev lua-cjson-dev

.PHONY: test-real test-toolchains
test-real: export PATH := $(abspath $(BUILD))/bin:$(PATH)
test-real:
	@.ci/packages test $(REDIS_NEEDS)
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	tests/real/redis-build $(REAL)/redis $(FIXES)
	tests/real/redis-check $(REAL)/redis $(FIXES)
	tests/real/redis-tutorial $(REAL)/redis
	tests/real/libraries $(REAL)/libraries

# Each project of tests/projects with each compiler, linker and kind of output.
test-toolchains:
	@$(MAKE) --no-print-directory -s test ONLY=every_project_with_every_toolchain
	@$(MAKE) --no-print-directory -s test ONLY=identity_holds_under_both_compilers
