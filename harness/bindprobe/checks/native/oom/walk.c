/* Whose an allocation is. It is a library's if that library is on the stack inside the innermost Python frame. */
#include "oom.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_STEPS 512
#define MAX_CALLS 32

typedef enum {
    SYSTEM,      /* libc and the C++ runtime, which work for whoever calls them */
    LOADER,      /* with the unwinder. Neither can do without its memory. */
    OURS,
    INTERPRETER,
    STANDARD,    /* a module of the standard library */
    LINKED,      /* what the interpreter itself is linked against */
    FOREIGN,     /* ctypes and cffi */
    LIBRARY,
} Kind;

typedef struct {
    Span span;
    uint64_t name;
    uint32_t number; /* in the plan, once a stack that is kept has needed it */
    Kind kind;
    const char *path;
} Library;

typedef struct {
    Walk *walk;
    int steps, kept;
    uintptr_t evaluator, entry;
    /* Of the frames since the last of the interpreter's: */
    Kind outermost;
    int first_own, last_own;
    uintptr_t run_entry;
    bool follows_own, has_passed_python;
} Walker;

static Library libraries[MAX_LIBRARIES], nowhere;
static uint32_t library_count, call_count;
static void *evaluate;
static int (*unwind)(int (*step)(void *context, void *data), void *data);
static uintptr_t (*address_of)(void *context), (*stack_pointer_of)(void *context), (*function_of)(void *context);
static THREAD_LOCAL struct {
    Call call;
    uintptr_t evaluator, entry;
} calls[MAX_CALLS];
static THREAD_LOCAL int open_calls;
static Call failed_calls[MAX_CALLS]; /* innermost first */
static int failed_call_count;

static bool starts_with_any(const char *name, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (!strncmp(name, *prefixes, strlen(*prefixes))) return true;
    return false;
}
#define STARTS(name, ...) starts_with_any(name, (const char *const[]){__VA_ARGS__, NULL})

static Kind kind_of(const char *path, const char *name, Span span, Kind otherwise) {
    if (within(span, evaluate) || !*path) return INTERPRETER;
    if (within(span, (void *)kind_of)) return OURS;
    if (STARTS(name, "ld-linux", "ld-2.", "libgcc_s")) return LOADER;
    if (STARTS(name, "libc.so", "libc-2.", "libm.so", "libm-2.", "libpthread", "libdl.so", "libdl-2.", "librt.so",
               "librt-2.", "libstdc++", "libc++", "linux-vdso"))
        return SYSTEM;
    if (STARTS(name, "libffi.", "libffi-", "_ctypes.", "_cffi_backend.")) return FOREIGN;
    return strstr(path, "/lib-dynload/") ? STANDARD : otherwise;
}

/* Adds the library around `address` or, with none, every library as one that the interpreter is linked against. */
static int add_library(struct dl_phdr_info *loaded, size_t size, void *address) {
    Span span = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD) continue;
        span.start = MIN(span.start, (loaded->dlpi_addr + part->p_vaddr) & -(uintptr_t)getpagesize());
        span.end = loaded->dlpi_addr + part->p_vaddr + part->p_memsz;
    }
    if (!span.end || (address && !within(span, address)) || library_count == MAX_LIBRARIES) return 0;
    const char *path = loaded->dlpi_name, *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *whole = realpath(*path ? path : "/proc/self/exe", NULL);
    Library library = {span, .kind = kind_of(path, name, span, address ? LIBRARY : LINKED), .path = whole ? whole : ""};
    while (*name) library.name = mixed(library.name, *name++);
    libraries[library_count] = library; /* The loader's lock is held. */
    __atomic_store_n(&library_count, library_count + 1, __ATOMIC_RELEASE);
    return address != NULL;
}

static Library *library_at(void *address) {
    for (uint32_t index = 0;; index++) {
        bool is_past_end = index == __atomic_load_n(&library_count, __ATOMIC_ACQUIRE);
        if (is_past_end && !dl_iterate_phdr(add_library, address)) return &nowhere;
        if (within(libraries[index].span, address)) return &libraries[index];
    }
}

void note_first_libraries(void) {
    evaluate = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    if (evaluate) dl_iterate_phdr(add_library, NULL);
}

bool start_walking(void) {
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW);
    if (!libgcc || !evaluate) return false;
    unwind = dlsym(libgcc, "_Unwind_Backtrace");
    address_of = dlsym(libgcc, "_Unwind_GetIP");
    stack_pointer_of = dlsym(libgcc, "_Unwind_GetCFA");
    function_of = dlsym(libgcc, "_Unwind_GetRegionStart");
    return unwind && address_of && stack_pointer_of && function_of;
}

static Place place_of(Library *library, uintptr_t address) {
    if (library == &nowhere) return 1;
    if (!library->number) {
        uint64_t number = ADD(plan->library_count, 1);
        if (number > MAX_LIBRARIES) return 1;
        strncpy(plan->paths[number - 1], library->path, MAX_PATH - 1);
        library->number = number;
    }
    return (uint64_t)library->number << 48 | (address - library->span.start);
}

/* A run of frames is a library's if the interpreter called that library, or ctypes did. What the standard library
 * calls, such as OpenSSL, is the interpreter's business.
 */
static void end_run(Walker *walker) {
    Walk *walk = walker->walk;
    if (walker->first_own >= 0 && (walker->outermost == LIBRARY || walker->outermost == FOREIGN)) {
        walk->is_in_library = true;
        walk->call.is_foreign = walker->outermost == FOREIGN;
        walker->kept = walker->last_own + 1;
        walker->entry = walker->run_entry;
    }
    walker->first_own = -1;
    walker->outermost = SYSTEM;
}

/* Recursion adds no frame, so that deeper data makes no new stack. */
static int keep_frame(Walk *walk, Place place, uint64_t name) {
    for (int index = 0; index < walk->depth; index++)
        if (walk->frames[index] == place) return walk->depth - 1;
    if (walk->depth < MAX_FRAMES) {
        walk->keys[walk->depth] = mixed(walk->depth ? walk->keys[walk->depth - 1] : 0, name);
        walk->frames[walk->depth++] = place;
    }
    return walk->depth - 1;
}

static int step(void *context, void *data) {
    enum { GO_ON = 0, STOP = 4 };
    Walker *walker = data;
    Walk *walk = walker->walk;
    uintptr_t address = address_of(context);
    if (!address) return STOP;
    Library *library = library_at((void *)(address - 1));
    Kind kind = library->kind;
    if (kind == OURS) return GO_ON;
    if (walker->follows_own) walker->run_entry = mixed(address, stack_pointer_of(context)) | 1;
    walker->follows_own = kind == LIBRARY || kind == LINKED;
    if (kind == INTERPRETER) end_run(walker);
    if (function_of(context) == (uintptr_t)evaluate) return walker->evaluator = stack_pointer_of(context), STOP;
    if (kind == LOADER) {
        if (walker->first_own < 0 && !walk->is_in_library) return walker->evaluator = 0, STOP;
        walk->is_loading = true;
        end_run(walker);
    }

    uint64_t offset = library == &nowhere ? 0 : address - library->span.start;
    int index = keep_frame(walk, place_of(library, address - 1), mixed(library->name, offset));
    if (kind > INTERPRETER) walker->outermost = kind;
    if (walker->follows_own) {
        if (walker->first_own < 0 && !walk->is_in_library) {
            walk->library_frame = index;
            walk->through_python = walker->has_passed_python;
            walk->return_address = (void *)address;
            walk->above_return = (void **)stack_pointer_of(context);
        }
        if (walker->first_own < 0) walker->first_own = index;
        walker->last_own = index;
    }
    walker->has_passed_python |= kind == INTERPRETER;
    return ++walker->steps < MAX_STEPS ? GO_ON : (walker->evaluator = 0, STOP);
}

/* A call has returned once its Python frame, or one further out, is seen doing anything else. */
static void follow_calls(Walk *walk, uintptr_t evaluator, uintptr_t entry) {
    while (open_calls && calls[open_calls - 1].evaluator < evaluator) open_calls--;
    bool is_same_frame = open_calls && calls[open_calls - 1].evaluator == evaluator;
    if (is_same_frame && calls[open_calls - 1].entry == entry) return;
    if (is_same_frame) open_calls--;
    if (!entry || open_calls == MAX_CALLS) return;
    calls[open_calls].call = (Call){ADD(call_count, 1), block_count, walk->call.is_foreign};
    calls[open_calls].evaluator = evaluator;
    calls[open_calls++].entry = entry;
}

void walk_stack(Walk *walk) {
    /* A thread of the library's own has no Python frame. `evaluator` is 0 if the walk ends too soon to tell. */
    Walker walker = {walk, .evaluator = UINTPTR_MAX, .first_own = -1};
    walk->depth = 0;
    walk->is_in_library = walk->is_loading = walk->through_python = false;
    walk->call = (Call){0};
    unwind(step, &walker);
    end_run(&walker);
    if (walker.evaluator) follow_calls(walk, walker.evaluator, walker.entry);
    if (walk->is_in_library) {
        walk->depth = walker.kept;
        if (open_calls) walk->call = calls[open_calls - 1].call;
    }
    if (walk->depth < MAX_FRAMES) walk->frames[walk->depth] = 0;
}

bool is_in_call(uint32_t number) {
    for (int index = 0; index < open_calls; index++)
        if (calls[index].call.number == number) return true;
    return false;
}

/* `calls` may hold one that has returned unseen, so an outer call counts only if its entry is still on the stack. */
static int find_outer_call(void *context, void *data) {
    enum { GO_ON = 0, STOP = 4 };
    int *unseen = data;
    uintptr_t entry = mixed(address_of(context), stack_pointer_of(context)) | 1;
    for (int index = 0; index < *unseen; index++) {
        if (calls[index].entry != entry) continue;
        failed_calls[failed_call_count++] = calls[index].call;
        *unseen = index;
    }
    return *unseen && address_of(context) ? GO_ON : STOP;
}

Call note_failed_calls(Call innermost) {
    failed_calls[0] = innermost;
    failed_call_count = 1;
    int unseen = open_calls - 1;
    if (innermost.number && unseen > 0) unwind(find_outer_call, &unseen);
    return failed_calls[failed_call_count - 1];
}

bool is_failed_call(uint32_t number) {
    for (int index = 0; number && index < failed_call_count; index++)
        if (failed_calls[index].number == number) return true;
    return false;
}

/* Two calls on different lines may have no allocation of the interpreter's between them. */
void line_ended(uint32_t line) {
    freeze_imports();
    if (!open_calls || is_busy) return;
    Walk walk;
    is_busy = true;
    walk_stack(&walk);
    is_busy = false;
}
