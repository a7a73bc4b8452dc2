# The agent is carried inside the library. It is tied to no C library, since a container may have
# any, and is never sanitized.
JAVA_HOME ?= $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
AGENT_INCLUDES = -isystem $(JAVA_HOME)/include -isystem $(JAVA_HOME)/include/linux
AGENT := $(BUILD)/obj/agent.so

$(AGENT): $(wildcard lib/java/agent/*.[ch])
	@mkdir -p $(@D)
	$(CC) -std=c17 -D_DEFAULT_SOURCE -Ilib $(AGENT_INCLUDES) $(WARNINGS) -O2 -s -shared -fPIC \
		-fvisibility=hidden -U_FORTIFY_SOURCE -fno-stack-protector -nostdlib \
		-Wl,-z,nodelete,-z,now,-z,relro,-z,noexecstack -o $@ $(filter %.c,$^)

$(BUILD)/obj/lib/java/agent_image.S.o: $(AGENT)
$(BUILD)/obj/lib/java/agent_image.S.o: COMPILE += -DAGENT='"$(AGENT)"'
