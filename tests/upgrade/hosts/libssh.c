/* A client and a server in this process, which log in before a switch and talk after it. They share
 * a pair of sockets. Not linted: it needs the headers of libssh. */
#include "host.h"

#include <libssh/libssh.h>
#include <libssh/server.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    MAX_TURNS = 10000
};

typedef struct {
    ssh_bind listener;
    ssh_session client, server;
    ssh_channel served;
} conversation;

static ssh_key new_key(int variant) {
    ssh_key made = NULL;
    ssh_key copy = NULL;
    char *text = NULL;
    require(ssh_pki_generate(variant % 2 ? SSH_KEYTYPE_ECDSA_P256 : SSH_KEYTYPE_ED25519, 0,
                             &made) == SSH_OK &&
                ssh_pki_export_privkey_base64(made, NULL, NULL, NULL, &text) == SSH_OK &&
                ssh_pki_import_privkey_base64(text, NULL, NULL, NULL, &copy) == SSH_OK,
            "a key");
    ssh_key_free(made);
    free(text);
    return copy;
}

/* Grants whatever the client has asked for. */
static void serve(conversation *self, int *turns) {
    ssh_message message = ssh_message_get(self->server);
    require(++*turns < MAX_TURNS, "an answer");
    if (!message)
        return;
    if (ssh_message_type(message) == SSH_REQUEST_AUTH)
        ssh_message_auth_reply_success(message, 0);
    else if (ssh_message_type(message) == SSH_REQUEST_CHANNEL_OPEN)
        self->served = ssh_message_channel_request_open_reply_accept(message);
    else
        ssh_message_reply_default(message);
    ssh_message_free(message);
}

void *work_begin(int variant) {
    static const char *const ciphers[] = {"aes128-ctr", "aes256-gcm@openssh.com",
                                          "chacha20-poly1305@openssh.com"};
    conversation *self = malloc(sizeof *self);
    int ends[2];
    int turns = 0;
    *self = (conversation){ssh_bind_new(), ssh_new(), ssh_new()};
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "sockets");
    ssh_bind_options_set(self->listener, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false});
    ssh_bind_options_set(self->listener, SSH_BIND_OPTIONS_IMPORT_KEY, new_key(variant));
    ssh_options_set(self->client, SSH_OPTIONS_PROCESS_CONFIG, &(bool){false});
    ssh_options_set(self->client, SSH_OPTIONS_HOST, "localhost");
    ssh_options_set(self->client, SSH_OPTIONS_KNOWNHOSTS, "/dev/null");
    ssh_options_set(self->client, SSH_OPTIONS_FD, &ends[0]);
    ssh_options_set(self->client, SSH_OPTIONS_CIPHERS_C_S, ciphers[variant % 3]);
    require(ssh_bind_accept_fd(self->listener, self->server, ends[1]) == SSH_OK, "accepting");
    ssh_set_blocking(self->client, 0);
    ssh_set_blocking(self->server, 0);
    for (int client = SSH_AGAIN, server = SSH_AGAIN; client != SSH_OK || server != SSH_OK;) {
        client = client == SSH_OK ? client : ssh_connect(self->client);
        server = server == SSH_OK ? server : ssh_handle_key_exchange(self->server);
        require(client != SSH_ERROR && server != SSH_ERROR && ++turns < MAX_TURNS,
                "the key exchange");
    }
    while (ssh_userauth_password(self->client, "guest", "word") != SSH_AUTH_SUCCESS)
        serve(self, &turns);
    return self;
}

uint32_t work_finish(void *work) {
    static const char text[] = "a text that goes through a channel";
    conversation *self = work;
    ssh_channel channel = ssh_channel_new(self->client);
    char got[sizeof text];
    uint32_t sum = 0;
    int turns = 0;
    while (ssh_channel_open_session(channel) != SSH_OK)
        serve(self, &turns);
    require(ssh_channel_write(channel, text, sizeof text) == sizeof text, "writing");
    while (ssh_channel_poll(self->served, 0) < (int)sizeof text) {
        ssh_blocking_flush(self->client, 0);
        serve(self, &turns);
    }
    require(ssh_channel_read(self->served, got, sizeof got, 0) == sizeof got, "reading");
    checksum_add(&sum, got, sizeof got);
    checksum_add(&sum, ssh_get_cipher_in(self->server), strlen(ssh_get_cipher_in(self->server)));
    ssh_free(self->client);
    ssh_free(self->server);
    ssh_bind_free(self->listener);
    free(self);
    return sum;
}
