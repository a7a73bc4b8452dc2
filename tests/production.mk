$(BUILD)/tests/run: $(addprefix $(BUILD)/obj/,client/ctl/command.c.o client/ctl/help.c.o \
	client/ctl/selector.c.o client/ctl/signature.c.o daemon/trust/ssh.c.o \
	client/ctl/files.c.o daemon/fleet/search.c.o daemon/fleet/subprocess.c.o daemon/watchdog.c.o \
	daemon/verbose.c.o daemon/log.c.o daemon/call.c.o)

.PHONY: test-deb test-vm test-kubernetes measure-exposure soak-lasting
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
# STEPS='NAME ...' runs only those steps of tests/vm/guest.
test-vm: deb $(VM)/root.img
	@.ci/packages test qemu-system-x86
	@$(QUIET_MAKE) test-programs
	tests/vm/run $(BUILD) $(ONLY)

$(VM)/kubernetes/bin/kubelet:
	micromamba create -q -y -p $(abspath $(VM))/kubernetes -c conda-forge kubernetes etcd

# KUBERNETES=DIR names a folder with the programs of Kubernetes and etcd.
KUBERNETES ?= $(VM)/kubernetes/bin
test-kubernetes: deb $(VM)/root.img $(KUBERNETES)/kubelet
	@.ci/packages test qemu-system-x86
	KUBERNETES=$(abspath $(KUBERNETES)) STEPS="the_packages_enable_and_start_the_service \
		the_api_server_takes_the_manifest the_recipe_makes_an_image containerd_gets_the_images \
		a_kubelet_runs_its_pod_which_is_ready_only_while_in_step" tests/vm/run $(BUILD)
