/* Writes through /proc/PID/mem while all threads are stopped. Each write lies within one page, so
 * our death leaves it either done or not begun. */
#include "commit/write.h"

#include "base/clock.h"
#include "base/debug.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

const char *hp_place_of_move(const hp_move *move) {
    return move->site ? move->site->place.text : "the patch's control data";
}

void hp_log_moves(const hp_move *moves, size_t count, const char *how) {
    for (const hp_move *move = moves; hp_debug_is_on() && move < moves + count; move++) {
        HP_SCRATCH(scratch);
        const hp_write *write = &move->write;
        hp_debug("wrote %s over %s at %#" PRIx64 " (%s), %s",
                 hp_hex(&scratch, write->after, write->size, " "),
                 hp_hex(&scratch, write->before, write->size, " "), write->address,
                 hp_place_of_move(move), how);
    }
}

hp_error *hp_touch_pages(hp_session *session, const hp_transition *transition) {
    const hp_process *process = &session->process;
    uint64_t touched = 0;
    HP_EACH (change, &transition->changes) {
        const uint64_t ends[] = {change->write.address,
                                 change->write.address + change->write.size - 1};
        for (size_t i = 0; i < HP_COUNT(ends); i++) {
            const hp_mapping *mapping = hp_mapping_at(process, ends[i]);
            uint8_t byte = 0;
            /* Rewriting a byte is safe only where the program cannot be changing it meanwhile. */
            if (ends[i] / hp_page_size() == touched || !mapping || !mapping->inode ||
                mapping->protection & PROT_WRITE)
                continue;
            touched = ends[i] / hp_page_size();
            HP_TRY(hp_read(process, ends[i], &byte, 1));
            HP_TRY(hp_write_verified(process, ends[i], &byte, 1));
        }
    }
    return NULL;
}

hp_error *hp_adopt_variables(hp_session *session, hp_transition *transition) {
    HP_EACH (move, &transition->moves) {
        hp_write *write = &move->write;
        if (!move->may_be_stale)
            continue;
        HP_TRY(hp_read(&session->process, write->address, write->before, write->size));
        /* The new value may be there because an earlier attempt got that far. */
        if (memcmp(write->before, write->after, write->size) == 0 ||
            memcmp(write->before, move->site->original, write->size) == 0)
            continue;
        memcpy(move->site->original, write->before, write->size);
        HP_TRY(hp_record_write_original(&session->process, move->record, move->site));
    }
    return NULL;
}

/* Our death could split a write across two pages, so a held thread makes it, preferably an idle
 * one. */
static hp_error *write_straddler(hp_session *session, hp_world *world, const hp_move *move) {
    const char *place = hp_place_of_move(move);
    for (int running = 0; running < 2; running++) {
        HP_EACH (entry, &world->threads) {
            bool ready = false;
            int64_t result = 0;
            if (entry->thread.was_running == running)
                HP_TRY(hp_prepare_to_borrow(&session->process, &entry->thread, hp_now() + HP_SECOND,
                                            &ready));
            if (!ready)
                continue;
            HP_TRY(hp_write_from_inside(session, &entry->thread, move, 1, &result));
            if (result == 0)
                return NULL;
            return hp_refuse("%s lies across two pages, and cannot be written from inside: %s",
                             place, result < 0 ? strerror((int)-result) : "its bytes have changed");
        }
    }
    return hp_fail(HOTPATCH_BUSY, "no thread could be borrowed to write %s", place);
}

/* Moves of one phase in one page share a write, which rewrites the bytes between them. That is not
 * done in the program's writable memory, where pending I/O may be filling those bytes. */
static size_t batch_size(const hp_move *moves, size_t count) {
    size_t size = 0;
    while (size < count && moves[size].phase == moves->phase &&
           !hp_straddles_pages(&moves[size].write) &&
           hp_changed_bytes(&moves[size].write).start / HP_MIN_PAGE ==
               hp_changed_bytes(&moves->write).start / HP_MIN_PAGE &&
           !(moves[size].site && moves[size].site->flags & HP_SITE_VOLATILE))
        size++;
    return hp_max(size, 1);
}

static hp_error *write_batch(hp_session *session, hp_world *world, const hp_move *moves,
                             size_t count) {
    uint8_t bytes[HP_SITE_MAX + HP_MIN_PAGE + HP_SITE_MAX];
    const hp_write *last = &moves[count - 1].write;
    hp_range span = {moves->write.address, last->address + last->size};
    hp_range changed = {hp_changed_bytes(&moves->write).start, hp_changed_bytes(last).end};
    if (!hp_covers(hp_span(span.start, sizeof bytes), span) || !hp_covers(span, changed))
        return hp_fail(HOTPATCH_DRIFT, "the sites in the patch records overlap");
    HP_TRY(hp_read(&session->process, span.start, bytes, hp_size(span)));
    for (const hp_move *move = moves; move < moves + count; move++) {
        const hp_write *write = &move->write;
        if (!hp_covers(span, hp_span(write->address, write->size)))
            return hp_fail(HOTPATCH_DRIFT, "the sites in the patch records overlap");
        uint8_t *site = bytes + (write->address - span.start);
        bool is_expectation =
            move->site && move->site->flags & HP_SITE_EXPECTED && !move->record->is_on;
        if (memcmp(site, write->before, write->size) != 0)
            return hp_fail(
                is_expectation ? HOTPATCH_REFUSED : HOTPATCH_DRIFT,
                "%s changed before it could be written: it holds %s, not the expected %s",
                hp_place_of_move(move), hp_hex(session->arena, site, write->size, " "),
                hp_hex(session->arena, write->before, write->size, " "));
        memcpy(site, write->after, write->size);
    }
    if (hp_straddles_pages(last))
        return write_straddler(session, world, moves);
    return hp_write_verified(&session->process, changed.start, bytes + (changed.start - span.start),
                             hp_size(changed));
}

/* Restores a move's old bytes, whatever is there now: a failed write may have left anything. */
static hp_error *take_back(hp_session *session, hp_world *world, const hp_move *move) {
    hp_move reverse = *move;
    memcpy(reverse.write.after, move->write.before, sizeof reverse.write.after);
    HP_TRY(hp_read(&session->process, move->write.address, reverse.write.before, move->write.size));
    return write_batch(session, world, &reverse, 1);
}

hp_error *hp_write_stopped(hp_session *session, hp_world *world, hp_transition *transition,
                           size_t first, size_t end) {
    const hp_move *moves = transition->moves.items;
    hp_error *error = NULL;
    size_t done = first;
    while (!error && done < end) {
        size_t count = batch_size(moves + done, end - done);
        error = write_batch(session, world, moves + done, count);
        if (!error)
            hp_log_moves(moves + done, count, "with all threads stopped");
        /* A write that failed may have been made in part, so it is taken back too. */
        if (!error || error->code == HOTPATCH_FAILED)
            done += count;
    }
    if (error)
        hp_debug("taking back %zu writes: %s", done, error->message);
    while (error && done > 0 && hp_succeeded(take_back(session, world, &moves[done - 1])))
        done--;
    return error;
}
