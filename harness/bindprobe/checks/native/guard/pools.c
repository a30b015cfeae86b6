/* Turns off the pools in checks/guard/pool_hints.toml, where a variable is not enough. No library is known here. */
#include "../python.h"
#include "guard.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An allocator that is told the size of what it frees, and keeps small blocks for itself. */
typedef struct {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block, size_t size);
} CachingAllocator;

static CachingAllocator original;
static size_t cached_below;

/* These end in a jump where they can, so that no frame of theirs is taken for the caller. */
static void *uncached_malloc(void *context, size_t size) {
    return size < cached_below ? original.realloc(context, NULL, size) : original.malloc(context, size);
}

static void *uncached_calloc(void *context, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total >= cached_below) return original.calloc(context, count, size);
    void *block = original.realloc(context, NULL, total);
    return block ? memset(block, 0, total) : NULL;
}

static void uncached_free(void *context, void *block, size_t size) {
    original.free(context, block, size < cached_below ? cached_below : size);
}

bool stands_in_for_pool(void *function) { return function == uncached_malloc || function == uncached_calloc; }

/* The blocks still come from the allocator's own functions, so those that it has already handed out stay valid. */
EXPORT void bindprobe_bypass_cache(CachingAllocator *allocator, size_t below) {
    if (cached_below) return;
    original = *allocator, cached_below = below;
    allocator->malloc = uncached_malloc, allocator->calloc = uncached_calloc, allocator->free = uncached_free;
}

/* Python looks for an extension's entry point with the GIL held, and calls it next. So code can be run here as well. */
void looking_up(const char *symbol) {
    const char *module = !strncmp(symbol, "PyInit_", 7) ? symbol + 7 : !strncmp(symbol, "PyModExport_", 12) ? symbol + 12 : NULL;
    if (!module || !Py_IsInitialized || !Py_IsInitialized()) return;
    python_is_ready();
    char variable[256];
    snprintf(variable, sizeof variable, "BINDPROBE_BEFORE_%s", module);
    const char *code = getenv(variable);
    if (code && PyGILState_Check()) PyRun_SimpleStringFlags(code, NULL);
}
