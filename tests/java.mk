# Java on Debian's own packages, and on other JDKs.
JAVA_REAL := $(abspath $(BUILD))/real/java
JAVA_NEEDS := curl dpkg-dev unzip tomcat10-common liblog4j2-java liblog4j1.2-java libc3p0-java \
	libcommons-httpclient-java libcommons-vfs-java libjetty9-java libcommons-lang-java \
	libcommons-lang3-java libjackson-json-java velocity \
	libjacoco-java libbyteman-java
JDKS ?= 11 17 21 25

.PHONY: test-java-real test-jdks
test-java-real test-jdks: export PATH := $(abspath $(BUILD))/bin:$(PATH)
test-java-real:
	@[ "$$(id -u)" = 0 ] || { echo "make test-java-real needs root, for a PID namespace."; exit 1; }
	@.ci/packages test $(JAVA_NEEDS)
	@$(QUIET_MAKE) test-programs
	$(BUILD)/tests/run the_ansible_role_rolls_out_a_set_and_a_fix_of_a_jar
	tests/real/java/tomcat $(JAVA_REAL)/tomcat
	tests/real/java/agents $(JAVA_REAL)/agents
	tests/real/java/fixes $(JAVA_REAL)/fixes

$(BUILD)/jdk/%:
	micromamba create -q -y -p $(abspath $@) -c conda-forge openjdk=$*

# Java 8 is only there to be refused.
test-jdks: | $(addprefix $(BUILD)/jdk/,8 $(JDKS))
	@.ci/packages test
	@$(QUIET_MAKE) test-programs
	set -e; for release in $(JDKS); do \
		JAVA_HOME=$(abspath $(BUILD))/jdk/$$release/lib/jvm $(BUILD)/tests/run java.c java_fixes.c java_reach.c; \
	done
	JAVA_HOME=$(abspath $(BUILD))/jdk/8 $(BUILD)/tests/run an_old_jvm_is_refused_and_left_alone
