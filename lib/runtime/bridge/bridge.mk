# The bridge's code is carried inside the library. It runs in targets, so it is never sanitized.
BRIDGE := $(BUILD)/obj/bridge.so

$(BRIDGE): lib/runtime/bridge/wrappers.c lib/runtime/bridge/table.h
	@mkdir -p $(@D)
	$(CC) -std=c17 -D_GNU_SOURCE -Ilib $(WARNINGS) -O2 -s -shared -fPIC -fvisibility=hidden \
		-fasynchronous-unwind-tables -fno-stack-protector -nostdlib \
		-Wl,--eh-frame-hdr,-z,defs,-z,noseparate-code,-z,norelro,-z,noexecstack -o $@ $<

$(BUILD)/obj/lib/runtime/bridge_image.S.o: $(BRIDGE)
$(BUILD)/obj/lib/runtime/bridge_image.S.o: COMPILE += -DBRIDGE='"$(BRIDGE)"'
