/* Blocks that end where their own pages do. Touching the next page, or the block once it is freed, faults at once.
 * With BINDPROBE_GUARD_BEFORE they start where their pages do instead, so that touching the page before faults.
 *
 * Class k has slots of 2^(k+1) pages, of which the last is never open. A freed slot is reused only when its class has
 * no fresh one left, the oldest first.
 */
#include "guard.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MADV_GUARD_INSTALL 102 /* Linux 6.13: closes pages without splitting their mapping */
#define MADV_GUARD_REMOVE 103
#define MARKED_CLASSES 6 /* a marker takes a page-table entry, so large slots are closed with `mprotect` */
#define SLOTS_AT_ONCE 256
#define CLASS_SIZE ((size_t)16 << 30) /* These two are for a sample, and the least that --guard-all asks for. */
#define CLASS_SLOTS (1 << 18)
#define MAX_CLASS_SLOTS (1 << 24)
#define MAX_SAMPLED (1 << 17)
#define MEMORY_CHECKED_EVERY 16384
#define BYTES_BEFORE 16

static struct {
    uint32_t fresh, waiting, oldest, newest;
} classes[CLASSES];
static size_t page, class_size, class_slots, live, live_unmarked, max_live, max_sampled, max_unmarked;
static bool pages_all, guards_before;
static int marked_classes;
static char *pages;
static Story *stories;

size_t paged_live(void) { return live; }
size_t sample_limit(void) { return max_sampled; }
size_t paged_limit(void) { return max_live; }

static bool has_markers(void) {
    const char *setting = getenv("BINDPROBE_GUARD_MARKERS");
    char *probe = setting && *setting == '0' ? NULL : reserve(page, PROT_READ | PROT_WRITE);
    if (!probe) return false;
    /* An emulator may accept advice that it does not follow, so see whether the page has become unreadable. */
    bool works = madvise(probe, page, MADV_GUARD_INSTALL) == 0 && access(probe, F_OK) && errno == EFAULT;
    munmap(probe, page);
    return works;
}

/* Takes less address space if it must, as under `ulimit -v` or on a kernel with 39 bits of it. */
static char *reserve_classes(size_t blocks) {
    class_slots = CLASS_SLOTS;
    while (class_slots < 2 * blocks && class_slots < MAX_CLASS_SLOTS) class_slots *= 2;
    class_size = class_slots * 2 * page > CLASS_SIZE ? class_slots * 2 * page : CLASS_SIZE;
    char *room = NULL;
    while (class_size >= SLOTS_AT_ONCE * page << MARKED_CLASSES && !(room = reserve(CLASSES * class_size, PROT_NONE)))
        class_size /= 2;
    class_slots = MIN(class_slots, class_size / (2 * page));
    size_t length = CLASSES * class_slots * sizeof *stories;
    if (!room || !(stories = reserve(length, PROT_READ | PROT_WRITE))) return NULL;
    madvise(stories, length, MADV_DONTDUMP);
    return room;
}

/* The kernel joins two mappings only if they descend from one that had been written to. */
static void prime(char *room) {
    if (mprotect(room, page, PROT_READ | PROT_WRITE)) return;
    *(volatile char *)room = 0;
    mprotect(room, page, PROT_NONE);
}

void start_pages(size_t budget) {
    page = getpagesize(), pages_all = budget, guards_before = getenv("BINDPROBE_GUARD_BEFORE");
    marked_classes = has_markers() ? MARKED_CLASSES : 0;
    char *room = reserve_classes(budget / page);
    if (!room || !(max_unmarked = start_mappings(CLASSES * class_slots))) return;
    if (pages_all) prime(room);
    totals->has_markers = marked_classes > 0;
    directory->page_size = page, directory->class_size = class_size, directory->class_slots = class_slots;
    directory->paged = stories;
    directory->pages = pages = room;
    max_sampled = MIN(marked_classes ? MAX_SAMPLED : max_unmarked, pages_all ? MIN(budget / page / 4, MAX_SAMPLED) : MAX_SAMPLED);
    max_live = pages_all ? budget / page : max_sampled;
}

static size_t span_of(int class) { return page << (class + 1); }
static int class_of(size_t slot) { return slot >> __builtin_ctzl(class_slots); }
static char *page_start(const char *address) { return (char *)((uintptr_t)address & -page); }

char *slot_start(size_t slot) {
    return pages + class_of(slot) * class_size + (slot & (class_slots - 1)) * span_of(class_of(slot));
}

char *slot_end(size_t slot) { return slot_start(slot) + span_of(class_of(slot)); }
static char *end_of(const Story *story) { return slot_end(story - stories) - page; }

static bool prepare_slots(int class, size_t first) {
    char *start = pages + class * class_size + first * span_of(class);
    size_t length = SLOTS_AT_ONCE * span_of(class);
    return !mprotect(start, length, PROT_READ | PROT_WRITE) && !madvise(start, length, MADV_GUARD_INSTALL);
}

static Story *take_slot(int class) {
    Story *first = &stories[class * class_slots], *story = NULL;
    __auto_type queue = &classes[class];
    pthread_mutex_lock(&heap_lock);
    if (queue->fresh < MIN(class_size / span_of(class), class_slots)) {
        if (class >= marked_classes || queue->fresh % SLOTS_AT_ONCE || prepare_slots(class, queue->fresh))
            story = first + queue->fresh++;
    } else if (queue->waiting) {
        story = first + queue->oldest;
        queue->oldest = story->next, queue->waiting--;
        ADD(totals->reused, 1);
    }
    pthread_mutex_unlock(&heap_lock);
    return story;
}

static void return_slot(Story *story) {
    int class = class_of(story - stories);
    Story *first = &stories[class * class_slots];
    __auto_type queue = &classes[class];
    pthread_mutex_lock(&heap_lock);
    *(queue->waiting++ ? &first[queue->newest].next : &queue->oldest) = story - first;
    queue->newest = story - first;
    pthread_mutex_unlock(&heap_lock);
}

static char *canary_start(const Story *story) {
    return story->start - MIN((size_t)(story->start - page_start(story->start)), BYTES_BEFORE);
}

/* Each process of a case has the whole budget, so together they could still fill the machine. */
static void mind_free_memory(void) {
    static size_t most_live;
    if (live < most_live + MEMORY_CHECKED_EVERY) return;
    most_live = live;
    size_t available = number_in("/proc/meminfo", "MemAvailable:");
    if (available && available < number_in("/proc/meminfo", "MemTotal:") / 16)
        max_live = MIN(max_live, most_live + MEMORY_CHECKED_EVERY);
}

/* The block is always zeroed, since its pages are new. */
void *paged_allocate(size_t size, size_t alignment, Event event) {
    size_t used = size ? size : 1; /* Programs that ask for no bytes often touch one. */
    size_t room = alignment > page ? used + alignment : (used + alignment - 1) & -alignment;
    int class = 0;
    while (class < CLASSES && span_of(class) - page < room) class++;
    bool is_marked = class < marked_classes;
    if (class == CLASSES || (!pages_all && (alignment > page || (!is_marked && live_unmarked >= max_unmarked)))) return NULL;
    if (pages_all) mind_free_memory();
    Story *story = take_slot(class);
    /* The page before a class's first slot is not the class's, so a fault there would name no block. */
    if (guards_before && story == &stories[class * class_slots]) story = take_slot(class);
    if (!story) return NULL;
    if (guards_before && alignment < page) alignment = page;
    char *end = end_of(story), *start = (char *)((uintptr_t)(end - used) & -alignment), *first = page_start(start);
    if (is_marked ? madvise(first, end - first, MADV_GUARD_REMOVE) : !open_slot(story - stories, first, end)) {
        return_slot(story);
        return NULL;
    }
    *story = (Story){start, size, event};
    memset(canary_start(story), CANARY, start - canary_start(story));
    memset(start + size, CANARY, end - start - size);
    __atomic_store_n(&story->state, LIVE, __ATOMIC_RELEASE);
    ADD(live, 1), ADD(live_unmarked, !is_marked);
    return start;
}

Story *paged_story(void *address) {
    size_t offset = (char *)address - pages;
    if (!pages || offset >= CLASSES * class_size) return NULL;
    int shift = __builtin_ctzl(class_size), class = offset >> shift;
    size_t slot = (offset & (class_size - 1)) >> __builtin_ctzl(span_of(class));
    return &stories[class * class_slots + MIN(slot, class_slots - 1)];
}

static void check_edges(const Story *story, Moment moment) {
    char *place = damage(story->start + (story->size ? story->size : 1), end_of(story));
    if (place) found(BUFFER_OVERFLOW, moment, place, story);
    if ((place = damage(canary_start(story), story->start))) found(BUFFER_UNDERFLOW, moment, place, story);
}

void paged_release(Story *story, Event event) {
    check_edges(story, LATER);
    pthread_mutex_lock(&heap_lock); /* so that no sweep is reading the block as it closes */
    bool was_live = story->state == LIVE;
    if (was_live) story->state = FREED, story->freed = event;
    pthread_mutex_unlock(&heap_lock);
    if (!was_live) found(DOUBLE_FREE, AT_ONCE, story->start, story);

    bool is_marked = class_of(story - stories) < marked_classes, closed = true;
    char *first = page_start(story->start), *end = end_of(story);
    if (is_marked) closed = !madvise(first, end - first, MADV_GUARD_INSTALL);
    else close_slot(story - stories, first, end);
    ADD(live, -1), ADD(live_unmarked, -(size_t)!is_marked);
    if (closed) return_slot(story);
    else ADD(totals->opened, 1); /* A page that the program has locked cannot be closed, and is not used again. */
}

size_t paged_sweep(Moment moment) {
    size_t cost = 0;
    pthread_mutex_lock(&heap_lock);
    for (int class = 0; class < CLASSES; class++) {
        Story *first = &stories[class * class_slots], *end = first + classes[class].fresh;
        if (moment == AFTER_LINE && end - first > CLASS_SLOTS) first = end - CLASS_SLOTS;
        for (Story *story = first; story < end; story++, cost++) {
            /* A program may change the protection of whole pages that it owns. */
            if (__atomic_load_n(&story->state, __ATOMIC_ACQUIRE) != LIVE || story->start == page_start(story->start))
                continue;
            check_edges(story, moment);
            cost += 16;
        }
    }
    pthread_mutex_unlock(&heap_lock);
    return cost;
}
