# The tests on arm64, in emulated guests. ARM_VARIANT=small has no JVM, gdb or nginx.
ARM_VARIANT ?= full
ARM_ROOT ?= $(BUILD)/arm64-root/$(ARM_VARIANT)
ARM_NEEDS := gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-system-arm mmdebstrap e2fsprogs cpio mawk

.PHONY: test-arm64
test-arm64: export ARM_ROOT := $(ARM_ROOT)
test-arm64: export ARM_BUILD := $(BUILD)/arm64
test-arm64:
	@.ci/packages test $(ARM_NEEDS)
	@[ -e $(ARM_ROOT) ] || tests/arm64/make-root $(ARM_VARIANT) $(ARM_ROOT)
	+@tests/arm64/make --no-print-directory -s -j$$(nproc) test-programs
	@GUESTS=$${GUESTS:-$$(nproc)} tests/arm64/run $(ONLY)

# One object without landing pads would leave a victim's pages unguarded.
ifeq ($(MACHINE),aarch64)
$(BUILD)/tests/harness.o: private COMPILE_VICTIM += -mbranch-protection=standard -mno-outline-atomics
endif
