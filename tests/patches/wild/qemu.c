/* Each byte from the guest's serial port leaves through this function. */
#include "kinds.h"

#include <stdbool.h>

int qemu_chr_write(void *device, const uint8_t *bytes, int size, bool must_write_all);

/* The front end's first field is its device. */
static int write_bytes(void **front_end, const uint8_t *bytes, int size) {
    return *front_end ? qemu_chr_write(*front_end, bytes, size, false) : 0;
}

PATCH("qemu_chr_fe_write", write_bytes, int, (void **front_end, const uint8_t *bytes, int size),
      (front_end, bytes, size));
