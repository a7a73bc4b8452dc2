VERSION := 0.1.0
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
BUILD ?= build

comma := ,
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef -Wwrite-strings -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address$(comma)undefined -fno-sanitize-recover=all)

LIBRARY_PACKAGES := libunwind-ptrace capstone libdw libelf libmd zlib libzip
PACKAGES := $(LIBRARY_PACKAGES) libsystemd jansson
# Expanded late, so that `make test` can install the packages first.
INCLUDES = -D_GNU_SOURCE -DHOTPATCH_VERSION='"$(VERSION)"' -I. -Ilib -Ilib/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
COMPILE = $(CC) -std=c17 $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS)
LIBRARY_LIBS = $(shell pkg-config --libs $(LIBRARY_PACKAGES)) -liberty
PROTO_LIBS = $(shell pkg-config --libs jansson) -lresolv

objects = $(patsubst %,$(BUILD)/obj/%.o,$(wildcard $(foreach d,$1,$d/*.c $d/*.S)))
LIBRARY_OBJECTS := $(call objects,lib/* lib/arch/x86_64)
PROTO_OBJECTS := $(call objects,proto)
DAEMON_OBJECTS := $(call objects,daemon) $(PROTO_OBJECTS)
CLIENT_OBJECTS := $(call objects,client) $(PROTO_OBJECTS)
LIBRARY := $(BUILD)/lib/libhotpatch.a
DAEMON_LIBS = $(LIBRARY_LIBS) $(PROTO_LIBS) $(shell pkg-config --libs libsystemd)

.PHONY: all install uninstall clean demo check-packages
.DELETE_ON_ERROR:

all: $(BUILD)/bin/hotpatchd $(BUILD)/bin/hotpatchctl

check-packages:
	@pkg-config --print-errors --exists $(PACKAGES) || { .ci/packages --list build; exit 1; }

$(BUILD)/obj/%.o: % | check-packages
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/proto/interfaces.S.o: $(wildcard proto/*.varlink)

$(LIBRARY): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bin/hotpatchd: $(DAEMON_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/bin/hotpatchctl: $(CLIENT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(PROTO_LIBS)

PATCH_HEADERS := lib/include/hotpatch/patch.h lib/include/hotpatch/shadow.h

install: all
	install -Dm755 -t $(DESTDIR)$(BINDIR) $(BUILD)/bin/hotpatchd $(BUILD)/bin/hotpatchctl
	install -Dm644 -t $(DESTDIR)$(INCLUDEDIR)/hotpatch $(PATCH_HEADERS)
	install -Dm644 -t $(DESTDIR)$(UNITDIR) systemd/hotpatchd.socket
	sed 's|@BINDIR@|$(BINDIR)|' systemd/hotpatchd.service.in >$(DESTDIR)$(UNITDIR)/hotpatchd.service
	install -Dm644 systemd/hotpatch.sysusers $(DESTDIR)$(SYSUSERSDIR)/hotpatch.conf

uninstall:
	rm -f $(addprefix $(DESTDIR),$(BINDIR)/hotpatchd $(BINDIR)/hotpatchctl \
		$(PATCH_HEADERS:lib/include/%=$(INCLUDEDIR)/%) $(UNITDIR)/hotpatchd.socket \
		$(UNITDIR)/hotpatchd.service $(SYSUSERSDIR)/hotpatch.conf)

demo:
	@.ci/packages build
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@examples/demo $(BUILD)

clean:
	rm -rf $(BUILD)

include $(wildcard client/*/*.mk lib/*/*/*.mk)
-include $(wildcard tests/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
