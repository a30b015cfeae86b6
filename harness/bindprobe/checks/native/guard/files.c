/* Mapped files. When one is unmapped its addresses are closed, not given back, so a later use faults and has a story.
 *
 * Only a mapping that is unmapped whole, as it was made, is kept so. Any other change to a watched range ends the watch.
 */
#include "guard.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_CLOSED 256
#define MOST_CLOSED_BYTES ((size_t)1 << 42) /* A database may map a terabyte, and there are 128 in all. */

static pthread_mutex_t files_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static Story files[MAX_FILES]; /* In a closed one, `next` counts the closings before it. */
static size_t reached, closed, closed_bytes;
static uint32_t closings;

static void lock(void) { pthread_mutex_lock(&files_lock); }
static void unlock(void) { pthread_mutex_unlock(&files_lock); }

Story *start_files(void) {
    pthread_atfork(lock, unlock, unlock);
    return files;
}

static void *kernel_mmap(void *wanted, size_t size, long protection, long flags, long descriptor, off_t offset) {
    return (void *)syscall(SYS_mmap, wanted, size, protection, flags, descriptor, offset);
}

static size_t in_pages(size_t size) {
    size_t page = getpagesize();
    return (size + page - 1) & -page;
}

static void forget(Story *file) {
    if (file->state == FREED) {
        syscall(SYS_munmap, file->start, file->size);
        closed--, closed_bytes -= file->size;
    }
    file->state = UNUSED;
}

/* Leaves a range as the program takes it to be, before a call that may change it. */
static void forget_within(char *start, size_t size) {
    if (!start || !reached) return;
    lock();
    for (Story *file = files; file < files + reached; file++)
        if (file->state && file->start < start + in_pages(size) && start < file->start + file->size) forget(file);
    unlock();
}

static void forget_oldest_closed(void) {
    Story *oldest = NULL;
    for (Story *file = files; file < files + reached; file++)
        if (file->state == FREED && (!oldest || closings - file->next > closings - oldest->next)) oldest = file;
    if (oldest) forget(oldest);
}

static void watch(char *start, size_t size, Event event) {
    lock();
    Story *file = files;
    while (file < files + reached && file->state) file++;
    if (file < files + MAX_FILES) {
        *file = (Story){start, size, event, .state = LIVE};
        reached += file == files + reached;
    }
    unlock();
}

static Story *live_file(char *start, size_t size) {
    for (Story *file = files; file < files + reached; file++)
        if (file->state == LIVE && file->start == start && in_pages(file->size) == in_pages(size)) return file;
    return NULL;
}

static bool close_file(char *start, size_t size, void *caller) {
    if (!live_file(start, size)) return false;
    Event event = mapping_event(caller); /* Reading a stack may map memory, so the lock is not held yet. */
    lock();
    Story *file = live_file(start, size);
    int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    bool works = file && kernel_mmap(start, size, PROT_NONE, flags, -1, 0) != MAP_FAILED;
    if (works) {
        while (closed && (closed >= MOST_CLOSED || closed_bytes + file->size > MOST_CLOSED_BYTES)) forget_oldest_closed();
        file->freed = event, file->next = closings++, file->state = FREED;
        closed++, closed_bytes += file->size;
    }
    unlock();
    return works;
}

bool is_in_closed_file(char *address) {
    for (Story *file = files; file < files + reached; file++)
        if (file->state == FREED && (size_t)(address - file->start) < file->size) return true;
    return false;
}

static void *map(void *wanted, size_t size, int protection, int flags, int descriptor, off_t offset, void *caller) {
    forget_within(wanted, size);
    void *start = kernel_mmap(wanted, size, protection, flags, descriptor, offset);
    /* A program that chooses the address manages that range itself. */
    if (start != MAP_FAILED && !wanted && !(flags & MAP_ANONYMOUS) && directory->files && !within(jvm, caller)) {
        int kept = errno;
        watch(start, size, mapping_event(caller));
        errno = kept;
    }
    return start;
}

EXPORT void *mmap(void *wanted, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return map(wanted, size, protection, flags, descriptor, offset, CALLER);
}

EXPORT void *mmap64(void *wanted, size_t size, int protection, int flags, int descriptor, off64_t offset) {
    return map(wanted, size, protection, flags, descriptor, offset, CALLER);
}

EXPORT int munmap(void *start, size_t size) {
    if (close_file(start, size, CALLER)) return 0;
    forget_within(start, size);
    return syscall(SYS_munmap, start, size);
}

EXPORT void *mremap(void *start, size_t size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    forget_within(start, flags & MREMAP_MAYMOVE || new_size < size ? size : new_size);
    forget_within(wanted, new_size);
    return (void *)syscall(SYS_mremap, start, size, new_size, (long)flags, wanted);
}
