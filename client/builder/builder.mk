BUILDER_OBJECTS := $(call objects,client/builder) $(PROTO_OBJECTS)
BUILDER_PRELOAD := $(BUILD)/obj/client/builder/preload.so
EMBED_IN_BUILDER = $(CC) -DPRELOAD=\"$(BUILDER_PRELOAD)\"

all: $(BUILD)/bin/hotpatch-build

$(BUILD)/obj/client/builder/support/embedded.S.o: client/builder/support/embedded.S \
		$(BUILDER_PRELOAD) lib/include/hotpatch/patch.h lib/include/hotpatch/shadow.h \
		$(call value_of,EMBED_IN_BUILDER)
	@mkdir -p $(@D)
	$(EMBED_IN_BUILDER) -c -o $@ $<

$(BUILD)/bin/hotpatch-build: $(BUILDER_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o %.a,$^) $(LIBRARY_LIBS) $(PROTO_LIBS)
