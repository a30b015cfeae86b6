/* Which blocks are lost: still allocated, with no pointer to them anywhere in the process.
 *
 * After a failure, the suspects are the blocks of the calls that were under way. Any other block may be lost only
 * because the script never got to free it. With no failure, all are suspects, to learn which sites leak anyway.
 */
#include "oom.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES_AT_ONCE 512
#define WORDS_AT_ONCE 8192
#define ADDRESS_BITS (((uintptr_t)1 << 48) - 1)
#define DIGIT_BITS 30
#define LARGEST_EARLY (1 << 20)
#define GC_HEAD 16

static uint32_t *reached, reached_count, scanned_count, suspect_count;
static Span suspected; /* as offsets in the arena, or it would point to a suspect itself */
static int memory, page_map;
static bool seeks_foreign, scans_large;

static Block *first_block(void) { return blocks + (failed ? failed_call.first_block : 0); }

static bool may_be_lost(Block *block) {
    if (failed && !is_failed_call(block->call)) return false;
    return block->is_live && block->is_foreign == seeks_foreign;
}

/* Chooses the blocks of calls through ctypes and cffi, or the others, and counts those that may be lost. */
EXPORT uint32_t bindprobe_oom_suspects(bool are_foreign) {
    seeks_foreign = are_foreign;
    uint32_t count = 0;
    for (Block *block = first_block(); block < blocks + block_count; block++) count += may_be_lost(block);
    return count;
}

/* The garbage collector's own list points just in front of each of its objects, and keeps none of them in use. */
void note_tracked_object(void *object) {
    if (!within(arena, object)) return;
    Block *block = block_near((uintptr_t)object);
    size_t offset = (char *)object - block->start;
    if (offset >= GC_HEAD && offset <= UINT8_MAX) block->gc_head_end = offset;
}

static inline void reach(uintptr_t address) {
    if (!within(suspected, (void *)(address - arena.start))) return;
    Block *block = block_near(address);
    size_t offset = address - (uintptr_t)block->start;
    if (!block->is_suspect || offset > block->size || offset < block->gc_head_end) return;
    block->is_suspect = false;
    reached[reached_count++] = block - blocks;
}

/* A pointer may have a tag in its top bits, or be the two digits of a Python int, as ctypes returns it. */
static void scan(const uintptr_t *words, size_t bytes) {
    for (const uintptr_t *word = words; word < words + bytes / sizeof *words; word++) {
        reach(*word & ADDRESS_BITS);
        reach((uint32_t)*word | *word >> 32 << DIGIT_BITS);
    }
}

static void scan_reached(void) {
    for (; scanned_count < reached_count && reached_count < suspect_count; scanned_count++)
        scan((uintptr_t *)blocks[reached[scanned_count]].start, blocks[reached[scanned_count]].size);
}

/* Another thread may unmap the range, so the kernel does the reading. */
static void scan_range(uintptr_t start, uintptr_t end) {
    uintptr_t words[WORDS_AT_ONCE];
    for (; start < end; start += sizeof words) {
        ssize_t length = pread(memory, words, MIN(sizeof words, end - start), start);
        if (length > 0) scan(words, length);
    }
}

static bool is_ours(uintptr_t page) {
    return within(arena, (void *)page) || within(block_table, (void *)page) || page - (uintptr_t)plan < sizeof *plan;
}

/* Only the pages that were ever touched. The main stack now holds just the interpreter's frames, and stale words. */
static bool scan_mapping(Span span, const char *permissions, const char *name) {
    if (permissions[0] != 'r' || permissions[1] != 'w' || !strcmp(name, "[stack]")) return true;
    if ((span.end - span.start > LARGEST_EARLY) != scans_large) return true;
    size_t page = getpagesize();
    for (uintptr_t start = span.start; start < span.end && reached_count < suspect_count;) {
        if (within(arena, (void *)start)) {
            start = arena.end;
            continue;
        }
        uint64_t states[PAGES_AT_ONCE];
        size_t count = MIN(PAGES_AT_ONCE, (span.end - start) / page), bytes = count * sizeof *states;
        if (pread(page_map, states, bytes, start / page * sizeof *states) != (ssize_t)bytes) memset(states, 0xff, bytes);
        for (size_t first = 0, last = 0; first < count; first = ++last) {
            while (last < count && states[last] >> 62 && !is_ours(start + last * page)) last++; /* present or swapped */
            scan_range(start + first * page, start + last * page);
        }
        start += count * page;
        scan_reached();
    }
    return true;
}

static bool scan_mappings(bool are_large) {
    scans_large = are_large;
    return reached_count == suspect_count || each_mapping(scan_mapping);
}

/* It ends once all are reached. Most are in a cache, so the libraries' own variables and blocks come first. */
static bool mark_reachable(void) {
    memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool is_read = memory >= 0 && scan_mappings(false);
    for (Block *block = blocks; block < blocks + block_count && reached_count < suspect_count; block++)
        if (block->is_live && !may_be_lost(block)) scan((uintptr_t *)block->start, block->size);
    scan_reached();
    is_read = is_read && scan_mappings(true);
    close(memory);
    close(page_map);
    return is_read;
}

static void note_lost(const Block *block) {
    if (!failed) return (void)(plan->sites[block->site - 1].leaks_anyway = true);
    for (Leak *leak = failed->leaks; leak < failed->leaks + MAX_LEAKS; leak++) {
        if (leak->blocks && leak->site != block->site) continue;
        *leak = (Leak){block->site, leak->blocks + 1, leak->bytes + block->size};
        return;
    }
}

EXPORT void bindprobe_oom_find_leaks(void) {
    Block *end = blocks + block_count;
    suspected = (Span){0, 0};
    reached_count = scanned_count = suspect_count = 0;
    for (Block *block = first_block(); block < end; block++) {
        if (!(block->is_suspect = may_be_lost(block))) continue;
        if (!suspect_count++) suspected.start = (uintptr_t)block->start - arena.start;
        suspected.end = (uintptr_t)block->start - arena.start + block->size + 1;
    }
    if (!suspect_count) return;
    reached = reserve(suspect_count * sizeof *reached, PROT_READ | PROT_WRITE);
    if (!reached || !mark_reachable()) return (void)(plan->gaps |= MEMORY_UNREADABLE);
    for (Block *block = first_block(); block < end; block++)
        if (block->is_suspect && block->is_live) note_lost(block);
}
