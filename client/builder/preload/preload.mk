# It is loaded into other people's programs, so it is never sanitized.
$(BUILDER_PRELOAD): client/builder/preload/preload.c client/builder/preload/preload.h
	@mkdir -p $(@D)
	$(CC) -std=c17 -D_GNU_SOURCE -I. $(CPPFLAGS) $(WARNINGS) -O2 -fPIC -shared -s -o $@ $<
