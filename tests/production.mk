$(BUILD)/tests/run: $(addprefix $(BUILD)/obj/,client/ctl/command.c.o client/ctl/help.c.o \
	client/ctl/selector.c.o \
	client/ctl/files.c.o daemon/fleet/search.c.o daemon/fleet/subprocess.c.o daemon/watchdog.c.o \
	daemon/verbose.c.o daemon/log.c.o daemon/call.c.o)

.PHONY: test-deb test-vm measure-exposure soak-lasting
VM := $(BUILD)/vm

measure-exposure:
	@$(QUIET_MAKE) test ONLY=how_long_a_process_runs_unpatched

# All at once, since these races show only when workers have to wait for a processor.
soak-lasting:
	@JOBS=3 $(QUIET_MAKE) test ONLY=thousands_of_processes_come_and_go

test-deb: deb
	@.ci/packages build lintian
	lintian --fail-on error $(BUILD)/deb/*.changes

$(VM)/root.img: tests/vm/make-image
	@.ci/packages test mmdebstrap e2fsprogs
	tests/vm/make-image $(abspath $(VM))

# ONLY=WORD picks the integration tests that run in the guest, as for `make test`.
test-vm: deb $(VM)/root.img
	@.ci/packages test qemu-system-x86
	@$(QUIET_MAKE) test-programs
	tests/vm/run $(BUILD) $(ONLY)
