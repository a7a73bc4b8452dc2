#include "client/ctl/files.h"

#include "client/ctl/signature.h"
#include "proto/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static json_t *stem_of(const char *path) {
    const char *name = basename(path);
    const char *dot = strrchr(name, '.');
    char *stem = strndup(name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
    json_t *string = proto_string(stem);
    free(stem);
    return string;
}

/* These lie beside a patch, so a shell's completion or a wildcard may pick them. */
static const char *signing_file_kind(const char *bytes, size_t size) {
    static const char *const kinds[][2] = {{"-----BEGIN SSH SIGNATURE", "a signature"},
                                           {"-----BEGIN PGP SIGNATURE", "a signature"},
                                           {"-----BEGIN OPENSSH PRIVATE KEY", "a private key"},
                                           {"ssh-ed25519 ", "a public key"}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (size >= strlen(kinds[i][0]) && memcmp(bytes, kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    return NULL;
}

static int take_file(command *parsed, const char *path, json_t *object, const char *key) {
    FILE *file = fopen(path, "rbe");
    char *bytes = file ? malloc(PROTO_MAX_PATCH + 1) : NULL;
    size_t size = bytes ? fread(bytes, 1, PROTO_MAX_PATCH + 1, file) : 0;
    int code = EXIT_DONE;
    const char *ending = strrchr(path, '.');
    if (bytes && ferror(file) && errno == EISDIR)
        code = command_reject(parsed, EXIT_FAILED,
                              "cannot read %s: %s; give one file, such as a jar of Java classes",
                              path, strerror(EISDIR));
    else if (bytes && ending && strcmp(ending, ".java") == 0)
        code =
            command_reject(parsed, EXIT_REFUSED,
                           "%s is Java source; compile it, and give the class file or a jar", path);
    else if (!bytes || ferror(file))
        code = command_reject(parsed, EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
    else if (signing_file_kind(bytes, size))
        code = command_reject(parsed, EXIT_REFUSED,
                              "%s is %s; give the patch itself, and keep PATCH.sig beside it", path,
                              signing_file_kind(bytes, size));
    else if (size > PROTO_MAX_PATCH)
        code = command_reject(
            parsed, EXIT_REFUSED, "%s is larger than 32 MiB, the limit for a patch%s", path,
            strncmp(bytes, "PK", 2) == 0
                ? "; make one of it with hotpatch-build --target OLD.jar --new NEW.jar"
                : "");
    else
        json_object_set_new(object, key, proto_encode_bytes(bytes, size));
    if (file)
        fclose(file);
    free(bytes);
    return code;
}

int files_take_classes(command *parsed, const char *path, json_t *options) {
    return take_file(parsed, path, options, "classes");
}

int files_take_patch(command *parsed, const char *path) {
    int code = take_file(parsed, path, parsed->parameters, "patch");
    if (!json_object_get(parsed->parameters, "name"))
        json_object_set_new(parsed->parameters, "name", stem_of(path));
    return code ? code : signature_take(parsed, path);
}

int files_take_core(command *parsed, const char *path) {
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return command_reject(parsed, EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
    parsed->debug_files[parsed->debug_file_count++] = fd;
    parsed->method = "ListCore";
    return fstat(fd, &file) == 0 && S_ISREG(file.st_mode)
               ? EXIT_DONE
               : command_reject(parsed, EXIT_REFUSED, "%s is not a regular file", path);
}

int files_open_debug_files(command *parsed, const json_t *paths) {
    if (json_array_size(paths) > PROTO_MAX_DESCRIPTORS)
        return command_reject(parsed, EXIT_USAGE, "give %d debug files at most",
                              PROTO_MAX_DESCRIPTORS);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            return command_reject(parsed, EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
        parsed->debug_files[parsed->debug_file_count++] = fd;
    }
    return EXIT_DONE;
}

int files_take_program(command *parsed, const char *path) {
    char *real = realpath(path, NULL);
    /* An absolute path need not exist: processes may still run a file that has been deleted. */
    if (!real && *path != '/')
        return command_reject(parsed, EXIT_FAILED,
                              "cannot find %s: %s; --exe takes the program's path", path,
                              strerror(errno));
    json_t *name = json_string(real ? real : path);
    free(real);
    if (!name)
        return command_reject(parsed, EXIT_REFUSED, "the path of %s is not UTF-8", path);
    json_object_set_new(parsed->parameters, "exe", name);
    return EXIT_DONE;
}
