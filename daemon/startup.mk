# A private daemon starts for every command. The shared capstone has tables for a dozen processors,
# and relocating them takes longer than all the rest of the start. So where capstone comes as an
# archive too, the daemon takes one processor's part from that. CAPSTONE_ARCHIVE= turns this off.
CAPSTONE_ARCHIVE ?= $(wildcard $(shell $(PKG_CONFIG) --variable=libdir capstone 2>/dev/null)/libcapstone.a)
CAPSTONE_PART := $(strip $(file <lib/arch/$(MACHINE)/capstone-part))
OWN_CAPSTONE := $(and $(CAPSTONE_PART),$(CAPSTONE_ARCHIVE),$(BUILD)/obj/libcapstone.a)
# capstone's core refers to two functions of each part. A weak reference pulls nothing out of an
# archive, and capstone takes a null one for a part that was not built. Should a version name them
# otherwise, the daemon gets all parts and only starts more slowly.
OBJCOPY ?= objcopy
TRIM_CAPSTONE = $(OBJCOPY) --wildcard --weaken-symbol='!$(CAPSTONE_PART)_*' \
	--weaken-symbol='!cs_*' --weaken-symbol='*_global_init' --weaken-symbol='*_option' \
	$(CAPSTONE_ARCHIVE)

$(BUILD)/obj/libcapstone.a: $(CAPSTONE_ARCHIVE) $(call value_of,TRIM_CAPSTONE)
	@mkdir -p $(@D)
	$(TRIM_CAPSTONE) $@

$(BUILD)/bin/hotpatchd: $(OWN_CAPSTONE) $(call value_of,OWN_CAPSTONE)
