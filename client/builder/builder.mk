BUILDER_OBJECTS := $(call objects,client/builder) $(BUILD)/obj/proto/text.c.o
BUILDER_PRELOAD := $(BUILD)/obj/client/builder/preload.so

all: $(BUILD)/bin/hotpatch-build

$(BUILD)/obj/client/builder/embedded.S.o: client/builder/embedded.S $(BUILDER_PRELOAD) \
		lib/include/hotpatch/patch.h lib/include/hotpatch/shadow.h
	@mkdir -p $(@D)
	$(CC) -DPRELOAD='"$(BUILDER_PRELOAD)"' -c -o $@ $<

$(BUILD)/bin/hotpatch-build: $(BUILDER_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARY_LIBS) $(PROTO_LIBS)
