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
PKG_CONFIG ?= pkg-config

comma := ,
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wundef -Wwrite-strings -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address$(comma)undefined -fno-sanitize-recover=all)

LIBRARY_PACKAGES := libunwind-ptrace capstone libdw libelf libmd zlib liblzma
PACKAGES := $(LIBRARY_PACKAGES) libzip libsystemd jansson nettle hogweed
# Expanded late, so that `make test` can install the packages first.
INCLUDES = -D_GNU_SOURCE -DHOTPATCH_VERSION='"$(VERSION)"' -I. -Ilib -Ilib/include \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
COMPILE = $(CC) -std=c17 $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) $(CFLAGS) -MMD -MP
COMPILE_LIBRARY = $(COMPILE) -fPIC -fvisibility=hidden
# Symbols are bound when the daemon starts, so that each forked worker does not bind them again.
LINK = $(CC) $(SANITIZERS) $(CFLAGS) -Wl,-z,now $(LDFLAGS)
libs_of = $(shell $(PKG_CONFIG) --libs $1 2>/dev/null)
LIBRARY_LIBS = $(call libs_of,$(LIBRARY_PACKAGES)) -liberty
PROTO_LIBS = $(call libs_of,jansson nettle)

# A target that depends on $(call value_of,NAME) is rebuilt when the variable NAME changes, on the
# command line or in a makefile. The end of this file has the rule.
value_of = $(eval TRACKED += $1)$(BUILD)/values/$1

# The objects of all sources beneath these folders, except in subfolders that have their own .mk file.
sources_in = $(wildcard $1/*.c $1/*.S) \
	$(foreach d,$(patsubst %/.,%,$(wildcard $1/*/.)),$(if $(wildcard $d/*.mk),,$(call sources_in,$d)))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(foreach d,$1,$(call sources_in,$d)))
# Of the folders in lib/arch/, only that of the compiler's target is built.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
OTHER_MACHINES := $(filter-out lib/arch/$(MACHINE),$(patsubst %/.,%,$(wildcard lib/arch/*/.)))
LIBRARY_OBJECTS := $(filter-out $(call objects,$(OTHER_MACHINES)),$(call objects,lib))
PROTO_OBJECTS := $(call objects,proto)
DAEMON_OBJECTS := $(call objects,daemon) $(PROTO_OBJECTS)
CLIENT_OBJECTS := $(call objects,client/ctl) $(PROTO_OBJECTS)
LIBRARY := $(BUILD)/lib/libhotpatch.a
SONAME := libhotpatch.so.0
SHARED_LIBRARY := $(BUILD)/lib/libhotpatch.so.$(VERSION)
DAEMON_LIBS = $(LIBRARY_LIBS) $(PROTO_LIBS) $(call libs_of,libsystemd)
# The lists of objects are part of it, so that deleting a source links everything again.
LINK_INPUTS = $(LINK) $(AR) $(DAEMON_LIBS) $(LIBRARY_OBJECTS) $(DAEMON_OBJECTS) $(CLIENT_OBJECTS)

.PHONY: all install uninstall deb clean demo check-packages always
.DELETE_ON_ERROR:

all: $(BUILD)/bin/hotpatchd $(BUILD)/bin/hotpatchctl $(SHARED_LIBRARY)

check-packages:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) || { .ci/packages --list build; exit 1; }

$(BUILD)/obj/lib/%.o: lib/% $(call value_of,COMPILE_LIBRARY) | check-packages
	@mkdir -p $(@D)
	$(COMPILE_LIBRARY) -c -o $@ $<

$(BUILD)/obj/%.o: % $(call value_of,COMPILE) | check-packages
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# libzip and libhogweed are loaded when needed, by the names that linking would have recorded.
library_of = $(realpath $(shell $(PKG_CONFIG) --variable=libdir $1 2>/dev/null)/$2.so)
soname_of = $(shell objdump -p $(call library_of,$1,$2) 2>/dev/null | sed -n 's/^ *SONAME *//p')
NAME_LIBHOGWEED = -DHP_LIBHOGWEED='"$(call soname_of,hogweed,libhogweed)"'
$(BUILD)/obj/daemon/trust/ssh.c.o: private COMPILE += $(NAME_LIBHOGWEED)
$(BUILD)/obj/daemon/trust/ssh.c.o: $(call value_of,NAME_LIBHOGWEED)
NAME_LIBZIP = -DHP_LIBZIP='"$(call soname_of,libzip,libzip)"'
$(BUILD)/obj/lib/java/fix/libzip.c.o: private COMPILE_LIBRARY += $(NAME_LIBZIP)
$(BUILD)/obj/lib/java/fix/libzip.c.o: $(call value_of,NAME_LIBZIP)

$(BUILD)/obj/proto/interfaces.S.o: $(wildcard proto/*.varlink)

$(LIBRARY): $(LIBRARY_OBJECTS) $(call value_of,LINK_INPUTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) lib/libhotpatch.map $(call value_of,LINK_INPUTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=lib/libhotpatch.map -o $@ \
		$(filter %.o,$^) $(LIBRARY_LIBS)

$(BUILD)/bin/hotpatchd: $(DAEMON_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o %.a,$^) $(filter-out $(if $(OWN_CAPSTONE),-lcapstone),$(DAEMON_LIBS))

$(BUILD)/bin/hotpatchctl: $(CLIENT_OBJECTS) $(call value_of,LINK_INPUTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(PROTO_LIBS)

PROGRAMS = hotpatchd hotpatchctl hotpatch-build $(CROSS_BUILDERS)
HEADERS := $(wildcard lib/include/hotpatch/*.h)
MANUALS := $(wildcard docs/man/*.[1-8])
manual_path = $(DATADIR)/man/man$(subst .,,$(suffix $1))/$(notdir $1)
BASHDIR := $(DATADIR)/bash-completion/completions
ANSIBLEDIR := $(DATADIR)/hotpatch/ansible
ANSIBLE_FILES = $(patsubst deploy/ansible/%,%,$(shell find deploy/ansible -type f))

# Installs a file with its @NAMES@ filled in.
fill_in = sed $(foreach name,VERSION BINDIR LIBDIR INCLUDEDIR,-e 's|@$(name)@|$($(name))|g') $1 | \
	install -Dm644 /dev/stdin "$(DESTDIR)$2"
# ld.so finds a library in a system directory through its cache, which ldconfig writes.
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
	$(foreach name,$(CROSS_BUILDERS), \
		ln -sf hotpatch-build.1 "$(DESTDIR)$(call manual_path,$(name).1)"$(newline))
	install -Dm644 client/completion/hotpatch.bash "$(DESTDIR)$(BASHDIR)/hotpatchctl"
	ln -sf hotpatchctl "$(DESTDIR)$(BASHDIR)/hotpatch-build"
	install -Dm644 client/completion/hotpatch.zsh "$(DESTDIR)$(ZSHDIR)/_hotpatch"
	install -Dm644 -t "$(DESTDIR)$(DATADIR)/hotpatch" proto/io.hotpatch.varlink
	install -Dm755 -t "$(DESTDIR)$(DATADIR)/hotpatch" deploy/container/keep-installed
	$(foreach file,$(ANSIBLE_FILES), \
		install -Dm644 deploy/ansible/$(file) "$(DESTDIR)$(ANSIBLEDIR)/$(file)"$(newline))
	$(refresh_libraries)

INSTALLED = $(PROGRAMS:%=$(BINDIR)/%) $(HEADERS:lib/include/%=$(INCLUDEDIR)/%) \
	$(addprefix $(LIBDIR)/,$(notdir $(SHARED_LIBRARY)) $(SONAME) libhotpatch.so pkgconfig/hotpatch.pc) \
	$(UNITDIR)/hotpatchd.socket $(UNITDIR)/hotpatchd.service $(SYSUSERSDIR)/hotpatch.conf \
	$(TMPFILESDIR)/hotpatch.conf \
	$(foreach page,$(MANUALS) $(CROSS_BUILDERS:%=%.1),$(call manual_path,$(page))) \
	$(BASHDIR)/hotpatchctl $(BASHDIR)/hotpatch-build $(ZSHDIR)/_hotpatch \
	$(addprefix $(DATADIR)/hotpatch/,io.hotpatch.varlink keep-installed) $(ANSIBLE_FILES:%=$(ANSIBLEDIR)/%)

# The store of installed patches is the operator's data, so it is not removed.
uninstall:
	rm -f $(INSTALLED:%="$(DESTDIR)%")
	for own in "$(DESTDIR)$(INCLUDEDIR)/hotpatch" "$(DESTDIR)$(DATADIR)/hotpatch"; do \
		[ ! -d "$$own" ] || find "$$own" -type d -empty -delete; \
	done
	$(refresh_libraries)

# The packages are built from a copy, because dpkg-buildpackage writes into the source's parent.
# DEB_ARCH=arm64 cross-builds them.
deb:
	@.ci/packages build build-essential debhelper default-jdk-headless
	rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb/source
	cp -a Makefile README.md client daemon debian deploy docs examples lib proto systemd \
		$(BUILD)/deb/source
	cd $(BUILD)/deb/source && env -u MAKEFLAGS -u BUILD -u SANITIZE \
		dpkg-buildpackage --build=binary --no-sign $(DEB_ARCH:%=--host-arch=%)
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

# Each tracked variable has a file, which is written only if it does not hold the present value.
is_same = $(and $(findstring x$1,x$2),$(findstring x$2,x$1))
.SECONDEXPANSION:
$(addprefix $(BUILD)/values/,$(sort $(TRACKED))): $(BUILD)/values/%: \
		$$(if $$(call is_same,$$(strip $$(file <$$@)),$$(strip $$($$*))),,always)
	@mkdir -p $(@D)
	@printf '%s\n' '$(subst ','\'',$(strip $($*)))' >$@
