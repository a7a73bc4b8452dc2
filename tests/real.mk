# hotpatch-build on Debian's source packages, which it downloads. FIXES='01 07' picks some.
REAL := $(abspath $(BUILD))/real
REDIS_NEEDS := dpkg-dev tcl procps libhiredis-dev libjemalloc-dev liblua5.1-0-dev liblzf-dev libssl-dev \
	lua-bitop-dev lua-cjson-dev
SERIES ?= nginx expat libpng libxml2
SERIES_NEEDS := dpkg-dev jq python3 libtool libpcre2-dev libssl-dev openssl curl

.PHONY: test-real test-real-series test-toolchains
test-real test-real-series: export PATH := $(abspath $(BUILD))/bin:$(PATH)
test-real: test-real-series
	@.ci/packages test $(REDIS_NEEDS)
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	tests/real/redis-build $(REAL)/redis $(FIXES)
	tests/real/redis-check $(REAL)/redis $(FIXES)
	tests/real/redis-tutorial $(REAL)/redis
	tests/real/nginx-tutorial $(REAL)/nginx
	tests/real/libraries $(REAL)/libraries
	$(if $(FIXES),,tests/real/rehearse-libpng $(REAL)/libpng)

test-real-series:
	@.ci/packages test $(SERIES_NEEDS)
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	set -e; for package in $(SERIES); do for step in targets build check; do \
		tests/real/series-$$step $$package $(REAL)/$$package $(FIXES); \
	done; done
	$(if $(FIXES),,tests/real/series-score $(SERIES:%=$(REAL)/%))

# Each project of tests/projects with each compiler, linker and kind of output.
test-toolchains:
	@$(MAKE) --no-print-directory -s test ONLY='every_project_with_every_toolchain \
		every_project_gives_the_same_verdict_from_its_binaries'
	@$(MAKE) --no-print-directory -s test ONLY=identity_holds_under_both_compilers
