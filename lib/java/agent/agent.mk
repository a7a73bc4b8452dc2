# The agent is embedded in the library. Building it takes a JDK's headers; without them the library
# has no agent, and says so when it is asked to change Java.
JAVA_HOME ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
AGENT_INCLUDES = -isystem $(JAVA_HOME)/include -isystem $(JAVA_HOME)/include/linux
AGENT := $(if $(wildcard $(JAVA_HOME)/include/jvmti.h),$(BUILD)/obj/agent.so)
# It names no C library, because a container may have any, and it is never sanitized.
COMPILE_AGENT = $(CC) -std=c17 -D_DEFAULT_SOURCE -Ilib $(AGENT_INCLUDES) $(WARNINGS) -O2 -s \
	-shared -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE -fno-stack-protector -nostdlib \
	-Wl,-z,nodelete,-z,now,-z,relro,-z,noexecstack
EMBED_AGENT = $(COMPILE_LIBRARY) $(if $(AGENT),-DAGENT='"$(AGENT)"')
NO_JDK := No JDK $(if $(JAVA_HOME),is in $(JAVA_HOME),was found), so this build cannot change Java \
	methods. Install one or set JAVA_HOME, and run make again.

$(BUILD)/obj/agent.so: $(wildcard lib/java/agent/*.[ch]) $(call value_of,COMPILE_AGENT)
	@mkdir -p $(@D)
	$(COMPILE_AGENT) -o $@ $(filter %.c,$^)

$(BUILD)/obj/lib/java/agent_image.S.o: lib/java/agent_image.S $(AGENT) $(call value_of,EMBED_AGENT)
	@mkdir -p $(@D)
	$(if $(AGENT),,@echo "$(NO_JDK)" >&2)
	$(EMBED_AGENT) -c -o $@ $<
