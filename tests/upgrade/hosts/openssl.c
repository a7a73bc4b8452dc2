/* Digests and ciphers in mid-stream, and certificates and envelopes that are made and read back.
 * Not linted: it needs the headers of OpenSSL. */
#include "host.h"

#include <openssl/cms.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

static const unsigned char text[64] = "A text that is long enough for several blocks of a cipher.";

typedef struct {
    EVP_MD_CTX *digest;
    EVP_CIPHER_CTX *cipher;
    EVP_PKEY *key;
    X509 *certificate;
} secrets;

static X509 *certify(EVP_PKEY *key) {
    X509 *made = X509_new();
    X509_NAME *name = X509_get_subject_name(made);
    X509_EXTENSION *names =
        X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:example.org");
    X509_set_version(made, 2);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_UTF8, text, 6, -1, 0);
    X509_set_issuer_name(made, name);
    X509_gmtime_adj(X509_getm_notBefore(made), -3600);
    X509_gmtime_adj(X509_getm_notAfter(made), 86400);
    X509_add_ext(made, names, -1);
    X509_EXTENSION_free(names);
    require(X509_set_pubkey(made, key) && X509_sign(made, key, EVP_sha256()), "a certificate");
    return made;
}

void *work_begin(int variant) {
    static const char *const ciphers[] = {"AES-128-GCM", "AES-256-OCB", "ChaCha20-Poly1305"};
    unsigned char packed[sizeof text];
    int size = 0;
    secrets *self = malloc(sizeof *self);
    *self = (secrets){EVP_MD_CTX_new(), EVP_CIPHER_CTX_new(),
                      variant % 2 ? EVP_RSA_gen(1024) : EVP_EC_gen("P-256")};
    require(
        self->key && EVP_DigestInit(self->digest, variant % 2 ? EVP_sha256() : EVP_sha3_256()) &&
            EVP_EncryptInit(self->cipher, EVP_get_cipherbyname(ciphers[variant % 3]), text, text) &&
            EVP_EncryptUpdate(self->cipher, packed, &size, text, 21) &&
            EVP_DigestUpdate(self->digest, packed, (size_t)size),
        "the first half");
    self->certificate = certify(self->key);
    return self;
}

static void verify(secrets *self) {
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    BIO *file = BIO_new(BIO_s_mem());
    PEM_write_bio_X509(file, self->certificate);
    X509 *copy = PEM_read_bio_X509(file, NULL, NULL, NULL);
    require(copy && X509_STORE_add_cert(store, self->certificate) &&
                X509_STORE_CTX_init(context, store, copy, NULL) && X509_verify_cert(context) == 1 &&
                X509_check_host(copy, "example.org", 0, 0, NULL) == 1 && X509_print(file, copy),
            "verifying");
    BIO_free(file);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    X509_free(copy);
}

static void open_envelope(secrets *self, uint32_t *sum) {
    STACK_OF(X509) *readers = sk_X509_new_null();
    BIO *plain = BIO_new_mem_buf(text, sizeof text);
    BIO *opened = BIO_new(BIO_s_mem());
    char *bytes = NULL;
    sk_X509_push(readers, self->certificate);
    CMS_ContentInfo *envelope = CMS_encrypt(readers, plain, EVP_aes_128_gcm(), CMS_BINARY);
    require(envelope &&
                CMS_decrypt(envelope, self->key, self->certificate, NULL, opened, CMS_BINARY),
            "an envelope");
    size_t size = (size_t)BIO_get_mem_data(opened, &bytes);
    checksum_add(sum, bytes, size);
    CMS_ContentInfo_free(envelope);
    BIO_free(opened);
    BIO_free(plain);
    sk_X509_free(readers);
}

static void open_key_store(secrets *self) {
    EVP_PKEY *key = NULL;
    X509 *certificate = NULL;
    PKCS12 *store =
        PKCS12_create("word", "name", self->key, self->certificate, NULL, 0, 0, 1, 1, 0);
    require(store && PKCS12_parse(store, "word", &key, &certificate, NULL) &&
                EVP_PKEY_eq(key, self->key) == 1,
            "a key store");
    X509_free(certificate);
    EVP_PKEY_free(key);
    PKCS12_free(store);
}

uint32_t work_finish(void *work) {
    secrets *self = work;
    unsigned char packed[2 * sizeof text];
    uint32_t sum = 0;
    int size = 0;
    require(EVP_EncryptUpdate(self->cipher, packed, &size, text, sizeof text) &&
                EVP_DigestUpdate(self->digest, packed, (size_t)size) &&
                EVP_DigestFinal(self->digest, packed, NULL),
            "the second half");
    checksum_add(&sum, packed, 32);
    verify(self);
    open_envelope(self, &sum);
    open_key_store(self);
    X509_free(self->certificate);
    EVP_PKEY_free(self->key);
    EVP_CIPHER_CTX_free(self->cipher);
    EVP_MD_CTX_free(self->digest);
    free(self);
    return sum;
}
