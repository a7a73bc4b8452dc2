# This code against the programs of the last release, which are built from git's history.
.PHONY: test-compatibility
RELEASE_COMMIT := 5dc9d24
RELEASE := $(BUILD)/release-$(RELEASE_COMMIT)
RELEASE_TESTS := what_the_release_applied_is_verified_stacked_on_and_reverted \
	a_thunk_of_the_release_is_verified_called_through_and_reverted \
	what_the_release_installed_is_kept_applied_and_uninstalled \
	the_released_agent_and_its_ledger_serve_this_release \
	a_client_and_a_daemon_of_different_releases_work_together

$(RELEASE):
	@git cat-file -e $(RELEASE_COMMIT) || { echo "This needs git's whole history."; exit 1; }
	rm -rf $@.new && mkdir -p $@.new
	git archive $(RELEASE_COMMIT) | tar -x -C $@.new
	mv $@.new $@

# The PID namespace keeps `install` and `--all` to the tests' own processes. It needs root.
test-compatibility: | $(RELEASE)
	@.ci/packages test libminizip-dev
	@$(QUIET_MAKE) -C $(RELEASE) BUILD=build WERROR= SANITIZE= all
	@$(QUIET_MAKE) test-programs
	RELEASED_PROGRAMS=$(abspath $(RELEASE))/build/bin unshare --pid --kill-child --mount-proc \
		sh -c '$(BUILD)/tests/run compatibility.c $(RELEASE_TESTS) || exit'
