# hotpatch on systems other than the one that it is built on.
.PHONY: test-debian13
DEBIAN13 ?= $(BUILD)/debian13

$(DEBIAN13):
	@.ci/packages build mmdebstrap
	tests/distributions/make-root trixie $@

# The README's two commands. The root is kept for the next run. ONLY=WORD picks tests.
test-debian13: | $(DEBIAN13)
	tests/distributions/enter $(DEBIAN13) make demo WERROR=1
	tests/distributions/enter $(DEBIAN13) make test WERROR=1 ONLY='$(ONLY)'
