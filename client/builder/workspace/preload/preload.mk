# The library is loaded into other people's programs, so it is never sanitized.
COMPILE_PRELOAD = $(CC) -std=c17 -D_GNU_SOURCE -I. $(CPPFLAGS) $(WARNINGS) -O2 -fPIC -shared -s

$(BUILDER_PRELOAD): $(addprefix client/builder/workspace/preload/,preload.c preload.h) \
		$(call value_of,COMPILE_PRELOAD)
	@mkdir -p $(@D)
	$(COMPILE_PRELOAD) -o $@ $<
