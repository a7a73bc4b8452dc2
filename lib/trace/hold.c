#include "trace/hold.h"

#include "base/clock.h"

#include <stdatomic.h>

/* Smaller extensions are not reported, so that a renewal in a tight loop costs no system call. */
#define SMALLEST_EXTENSION (50 * HP_MS)

static hp_hold_observer *current_observer;
static _Atomic uint64_t reported_deadline;

void hp_hold_observe(hp_hold_observer *observer) {
    current_observer = observer;
    reported_deadline = 0;
}

void hp_hold_renew(uint64_t allowance) {
    if (!current_observer)
        return;
    uint64_t deadline = hp_now() + allowance;
    if (deadline < reported_deadline + SMALLEST_EXTENSION)
        return;
    reported_deadline = deadline;
    current_observer(deadline);
}

void hp_hold_end(void) {
    if (current_observer && atomic_exchange(&reported_deadline, 0))
        current_observer(0);
}
