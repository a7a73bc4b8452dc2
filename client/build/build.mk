BUILDER_OBJECTS := $(call objects,client/build) $(BUILD)/obj/proto/text.c.o
BUILDER_PRELOAD := $(BUILD)/obj/client/build/preload.so

all: $(BUILD)/bin/hotpatch-build

# It is loaded into other people's programs, so it is never sanitized.
$(BUILDER_PRELOAD): client/build/preload/preload.c client/build/preload/preload.h
	@mkdir -p $(@D)
	$(CC) -std=c17 -D_GNU_SOURCE -I. $(CPPFLAGS) $(WARNINGS) -O2 -fPIC -shared -s -o $@ $<

$(BUILD)/obj/client/build/embedded.S.o: client/build/embedded.S $(BUILDER_PRELOAD) \
		lib/include/hotpatch/patch.h lib/include/hotpatch/shadow.h
	$(CC) -DPRELOAD='"$(BUILDER_PRELOAD)"' -c -o $@ $<

$(BUILD)/bin/hotpatch-build: $(BUILDER_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARY_LIBS) $(PROTO_LIBS)
