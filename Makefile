VERSION := 0.1.0
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
DATADIR ?= $(PREFIX)/share
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
TMPFILESDIR ?= $(PREFIX)/lib/tmpfiles.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions
BUILD ?= build

comma := ,
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef -Wwrite-strings -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address$(comma)undefined -fno-sanitize-recover=all)

LIBRARY_PACKAGES := libunwind-ptrace capstone libdw libelf libmd zlib minizip
PACKAGES := $(LIBRARY_PACKAGES) libsystemd jansson
# Expanded late, so that `make test` can install the packages first.
INCLUDES = -D_GNU_SOURCE -DHOTPATCH_VERSION='"$(VERSION)"' -I. -Ilib -Ilib/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
COMPILE = $(CC) -std=c17 $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) $(CFLAGS) -MMD -MP
# Binding at the start spares each worker doing it again.
LINK = $(CC) $(SANITIZERS) $(CFLAGS) -Wl,-z,now $(LDFLAGS)
LIBRARY_LIBS = $(shell pkg-config --libs $(LIBRARY_PACKAGES)) -liberty
PROTO_LIBS = $(shell pkg-config --libs jansson) -lresolv

# The objects of all sources beneath these folders. One with a makefile of its own is built by that.
sources_in = $(wildcard $1/*.c $1/*.S) \
	$(foreach d,$(patsubst %/.,%,$(wildcard $1/*/.)),$(if $(wildcard $d/*.mk),,$(call sources_in,$d)))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(foreach d,$1,$(call sources_in,$d)))
LIBRARY_OBJECTS := $(call objects,lib)
PROTO_OBJECTS := $(call objects,proto)
DAEMON_OBJECTS := $(call objects,daemon) $(PROTO_OBJECTS)
CLIENT_OBJECTS := $(call objects,client/ctl) $(PROTO_OBJECTS)
LIBRARY := $(BUILD)/lib/libhotpatch.a
SONAME := libhotpatch.so.0
SHARED_LIBRARY := $(BUILD)/lib/libhotpatch.so.$(VERSION)
DAEMON_LIBS = $(LIBRARY_LIBS) $(PROTO_LIBS) $(shell pkg-config --libs libsystemd)

.PHONY: all install uninstall deb clean demo check-packages
.DELETE_ON_ERROR:

all: $(BUILD)/bin/hotpatchd $(BUILD)/bin/hotpatchctl $(SHARED_LIBRARY)

check-packages:
	@pkg-config --print-errors --exists $(PACKAGES) || { .ci/packages --list build; exit 1; }

$(BUILD)/obj/%.o: % | check-packages
	@mkdir -p $(@D)
	$(COMPILE) $(if $(filter lib/%,$<),-fPIC -fvisibility=hidden) -c -o $@ $<

$(BUILD)/obj/proto/interfaces.S.o: $(wildcard proto/*.varlink)

$(LIBRARY): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) lib/libhotpatch.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=lib/libhotpatch.map -o $@ \
		$(filter %.o,$^) $(LIBRARY_LIBS)

$(BUILD)/bin/hotpatchd: $(DAEMON_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/bin/hotpatchctl: $(CLIENT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(PROTO_LIBS)

PROGRAMS := hotpatchd hotpatchctl hotpatch-build
HEADERS := $(wildcard lib/include/hotpatch/*.h)
MANUALS := $(wildcard docs/man/*.[1-8])
manual_path = $(DATADIR)/man/man$(subst .,,$(suffix $1))/$(notdir $1)
BASHDIR := $(DATADIR)/bash-completion/completions
ANSIBLEDIR := $(DATADIR)/hotpatch/ansible
ANSIBLE_FILES = $(patsubst deploy/ansible/%,%,$(shell find deploy/ansible -type f))

# Installs a file with its @NAMES@ filled in.
fill_in = sed $(foreach name,VERSION BINDIR LIBDIR INCLUDEDIR,-e 's|@$(name)@|$($(name))|g') $1 | \
	install -Dm644 /dev/stdin "$(DESTDIR)$2"
# A library in a system directory is found through the cache.
refresh_libraries = $(if $(DESTDIR)$(filter-out /usr/%,$(LIBDIR)),,-ldconfig)

define newline


endef

install: all
	install -Dm755 -t "$(DESTDIR)$(BINDIR)" $(PROGRAMS:%=$(BUILD)/bin/%)
	install -Dm644 -t "$(DESTDIR)$(INCLUDEDIR)/hotpatch" $(HEADERS)
	install -Dm644 -t "$(DESTDIR)$(LIBDIR)" $(SHARED_LIBRARY)
	ln -sf $(notdir $(SHARED_LIBRARY)) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libhotpatch.so"
	$(call fill_in,lib/hotpatch.pc.in,$(LIBDIR)/pkgconfig/hotpatch.pc)
	install -Dm644 -t "$(DESTDIR)$(UNITDIR)" systemd/hotpatchd.socket
	$(call fill_in,systemd/hotpatchd.service.in,$(UNITDIR)/hotpatchd.service)
	install -Dm644 systemd/hotpatch.sysusers "$(DESTDIR)$(SYSUSERSDIR)/hotpatch.conf"
	install -Dm644 systemd/hotpatch.tmpfiles "$(DESTDIR)$(TMPFILESDIR)/hotpatch.conf"
	$(foreach page,$(MANUALS),$(call fill_in,$(page),$(call manual_path,$(page)))$(newline))
	install -Dm644 client/completion/hotpatch.bash "$(DESTDIR)$(BASHDIR)/hotpatchctl"
	ln -sf hotpatchctl "$(DESTDIR)$(BASHDIR)/hotpatch-build"
	install -Dm644 client/completion/hotpatch.zsh "$(DESTDIR)$(ZSHDIR)/_hotpatch"
	install -Dm644 -t "$(DESTDIR)$(DATADIR)/hotpatch" proto/io.hotpatch.varlink
	$(foreach file,$(ANSIBLE_FILES), \
		install -Dm644 deploy/ansible/$(file) "$(DESTDIR)$(ANSIBLEDIR)/$(file)"$(newline))
	$(refresh_libraries)

INSTALLED = $(PROGRAMS:%=$(BINDIR)/%) $(HEADERS:lib/include/%=$(INCLUDEDIR)/%) \
	$(addprefix $(LIBDIR)/,$(notdir $(SHARED_LIBRARY)) $(SONAME) libhotpatch.so pkgconfig/hotpatch.pc) \
	$(UNITDIR)/hotpatchd.socket $(UNITDIR)/hotpatchd.service $(SYSUSERSDIR)/hotpatch.conf \
	$(TMPFILESDIR)/hotpatch.conf $(foreach page,$(MANUALS),$(call manual_path,$(page))) \
	$(BASHDIR)/hotpatchctl $(BASHDIR)/hotpatch-build $(ZSHDIR)/_hotpatch \
	$(DATADIR)/hotpatch/io.hotpatch.varlink $(ANSIBLE_FILES:%=$(ANSIBLEDIR)/%)

# The store is the operator's, and stays.
uninstall:
	rm -f $(INSTALLED:%="$(DESTDIR)%")
	for own in "$(DESTDIR)$(INCLUDEDIR)/hotpatch" "$(DESTDIR)$(DATADIR)/hotpatch"; do \
		[ ! -d "$$own" ] || find "$$own" -type d -empty -delete; \
	done
	$(refresh_libraries)

# From a copy, because dpkg-buildpackage writes into the source's parent.
deb:
	@.ci/packages build build-essential debhelper
	rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb/source
	cp -a Makefile README.md client daemon debian deploy docs examples lib proto systemd \
		$(BUILD)/deb/source
	cd $(BUILD)/deb/source && env -u MAKEFLAGS -u BUILD -u SANITIZE \
		dpkg-buildpackage --build=binary --no-sign
	rm -rf $(BUILD)/deb/source

demo:
	@.ci/packages build
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@examples/demo $(BUILD)

clean:
	rm -rf $(BUILD)

include $(sort $(shell find lib daemon client -name '*.mk'))
-include $(wildcard tests/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
