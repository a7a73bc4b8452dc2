# hotpatch on systems other than the one that it is built on.
.PHONY: test-debian13 test-glibc-2.28
DEBIAN13 ?= $(BUILD)/debian13

$(DEBIAN13):
	@.ci/packages build mmdebstrap
	tests/distributions/make-root trixie $@

# The README's two commands. The root is kept for the next run. ONLY=WORD picks tests.
test-debian13: | $(DEBIAN13)
	tests/distributions/enter $(DEBIAN13) make demo WERROR=1
	tests/distributions/enter $(DEBIAN13) make test WERROR=1 ONLY='$(ONLY)'

# The oldest C library that hotpatch compiles with, which is RHEL 8's.
test-glibc-2.28:
	@.ci/packages build default-jdk-headless
	@tests/distributions/old-glibc 2.28 $(BUILD)/glibc-2.28 \
		'$(CC) -std=c17 $(subst ','\'',$(INCLUDES)) $(AGENT_INCLUDES) $(WARNINGS) $(subst ','\'',$(NAME_LIBZIP) $(NAME_LIBHOGWEED))' \
		$(shell find lib proto daemon client examples -name '*.c')
