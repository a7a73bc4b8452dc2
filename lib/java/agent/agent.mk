# The agent is embedded in the library. Building it takes a JDK's headers; without them the library
# has no agent, and says so when it is asked to change Java.
JAVA_HOME ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
AGENT_INCLUDES = -isystem $(JAVA_HOME)/include -isystem $(JAVA_HOME)/include/linux
AGENT := $(if $(wildcard $(JAVA_HOME)/include/jvmti.h),$(BUILD)/obj/agent.so)
AGENT_SOURCES := $(wildcard $(addprefix lib/java/,agent/*.c classfile/*.c patch/*.c)) \
	$(addprefix lib/base/,arena.c buffer.c error.c range.c)
# On aarch64 these avoid libgcc's atomic helpers, which need a name that musl lacks.
AGENT_FLAGS := $(strip $(file <lib/arch/$(MACHINE)/agent-flags))
# It names no C library, because a container may have any, and it is never sanitized. Under
# _GNU_SOURCE, newer glibc headers would give strtol a name that other C libraries lack.
COMPILE_AGENT = $(CC) -std=c17 -D_DEFAULT_SOURCE -Ilib \
	-Ilib/include $(AGENT_INCLUDES) $(WARNINGS) -O2 -fPIC -fvisibility=hidden -ffunction-sections \
	-U_FORTIFY_SOURCE -fno-stack-protector $(AGENT_FLAGS) -MMD -MP
LINK_AGENT = $(CC) -shared -s -nostdlib -Wl,--gc-sections,--version-script=lib/java/agent/agent.map \
	-Wl,-z,nodelete,-z,now,-z,relro,-z,noexecstack
EMBED_AGENT = $(COMPILE_LIBRARY) $(if $(AGENT),-DAGENT='"$(AGENT)"')
NO_JDK := No JDK $(if $(JAVA_HOME),is in $(JAVA_HOME),was found), so this build cannot change Java \
	methods. Install one or set JAVA_HOME, and run make again.

$(BUILD)/obj/agent/%.o: lib/% $(call value_of,COMPILE_AGENT)
	@mkdir -p $(@D)
	$(COMPILE_AGENT) $(if $(filter lib/base/%,$<),-D_GNU_SOURCE) -c -o $@ $<

$(BUILD)/obj/agent.so: $(AGENT_SOURCES:lib/%=$(BUILD)/obj/agent/%.o) lib/java/agent/agent.map \
		$(call value_of,LINK_AGENT) $(call value_of,AGENT_SOURCES)
	$(LINK_AGENT) -o $@ $(filter %.o,$^) -lgcc

$(BUILD)/obj/lib/java/agent_image.S.o: lib/java/agent_image.S $(AGENT) $(call value_of,EMBED_AGENT)
	@mkdir -p $(@D)
	$(if $(AGENT),,@echo "$(NO_JDK)" >&2)
	$(EMBED_AGENT) -c -o $@ $<
