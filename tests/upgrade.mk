# Real updates of Debian's packages, patched from their two binaries. ONLY='glibc expat' picks some.
.PHONY: test-upgrade
test-upgrade: export PATH := $(abspath $(BUILD))/bin:$(PATH)
test-upgrade:
	@.ci/packages test $(REDIS_NEEDS) autoconf automake libtool gdb jq libpcre2-dev python3 \
		libonig-dev libxml2-dev git bison flex cmake meson libevent-dev libexpat1-dev libffi-dev
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@env -u MAKEFLAGS -u MAKELEVEL tests/upgrade/run $(abspath $(BUILD))/upgrade $(ONLY)
