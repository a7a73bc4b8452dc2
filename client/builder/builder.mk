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

# hotpatch-build hands a target of another architecture to a copy of itself with that back end. That
# takes only the part of the library that reads files, and little optimisation, to build quickly.
CROSS_MACHINES ?= $(if $(SANITIZE),,$(filter-out $(MACHINE),aarch64))
CROSS_CFLAGS ?= -O1 -g1
CROSS_BUILDERS := $(CROSS_MACHINES:%=hotpatch-build-%)
COMPILE_CROSS = $(COMPILE) $(CROSS_CFLAGS)
CROSS_SOURCES = $(wildcard lib/arch/*.c) lib/patch/sites/kind.c $(call sources_in,$1) \
	$(foreach folder,base elf process program patch/request,$(call sources_in,lib/$(folder))) \
	$(filter-out %/comparer.c %/rehearsal.c %/confinement.c %/from_jars.c %.S,$(call sources_in,client/builder))

all: $(CROSS_BUILDERS:%=$(BUILD)/bin/%)

# The host's object says when one is out of date, and serves itself if it knows no processor.
define cross_builder
$(BUILD)/obj/for-$1/%.o: $(BUILD)/obj/%.o lib/arch/$1/machine.h $(call value_of,COMPILE_CROSS)
	@mkdir -p $$(@D)
	if grep -q lib/arch/arch.h $$(<:.o=.d); then $$(COMPILE_CROSS) -DHP_FOR_$2 -c -o $$@ $$*; \
	else cp $$< $$@; fi

$(BUILD)/obj/for-$1/lib/arch/$1/%.o: lib/arch/$1/% $(call value_of,COMPILE_CROSS) | check-packages
	@mkdir -p $$(@D)
	$$(COMPILE_CROSS) -DHP_FOR_$2 -c -o $$@ $$<

CROSS_OBJECTS_$1 := $(patsubst %,$(BUILD)/obj/for-$1/%.o,$(call CROSS_SOURCES,lib/arch/$1))
$(BUILD)/obj/for-$1/all.a: $$(CROSS_OBJECTS_$1) $(call value_of,CROSS_OBJECTS_$1)
	rm -f $$@ && $$(AR) qcs $$@ $$(filter %.o,$$^)

$(BUILD)/bin/hotpatch-build-$1: $(BUILD)/obj/for-$1/all.a $(PROTO_OBJECTS) \
		$(BUILD)/obj/client/builder/support/embedded.S.o $(call value_of,LINK_INPUTS)
	@mkdir -p $$(@D)
	$$(LINK) -o $$@ $$(filter %.o,$$^) $$< $$(LIBRARY_LIBS) $$(PROTO_LIBS)
endef
$(foreach machine,$(CROSS_MACHINES), \
	$(eval $(call cross_builder,$(machine),$(shell echo $(machine) | tr a-z A-Z))))
