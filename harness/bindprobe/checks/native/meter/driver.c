/* The agent's start, and the native methods of checks/target/java/Native.java. */
#include "../java_frames.h"
#include "jvm.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NATIVE_METHOD(result, name, ...) EXPORT result Java_bindprobe_Native_##name(Interface jni, Handle type, ##__VA_ARGS__)
#define SEEN_SLOTS (1 << 21)

enum { BREAKPOINT = 62, NATIVE_METHOD_BIND = 67 };
enum { CAN_SET_BREAKPOINTS = 19, CAN_SEE_BINDING = 30, CAN_START_EARLY = 41 };

Interface tools;
static Meter *const meter = &bindprobe_meter;
static Handle awaited_method;
static char folder[PATH_MAX];

static void lift_breakpoint(void) {
    Handle method = __atomic_exchange_n(&awaited_method, NULL, __ATOMIC_RELAXED);
    if (method) CALL(tools, TI_CLEAR_BREAKPOINT, int, method, (int64_t)0);
}

/* If another thread gets there first, `main` runs to its end. */
static void on_breakpoint(Interface tools, Interface jni, Handle thread, Handle method, int64_t location) {
    lift_breakpoint();
    if (!pthread_equal(pthread_self(), jvm.measured)) return;
    Handle driver = CALL(jni, JNI_FIND_CLASS, Handle, "bindprobe/LeakMain");
    Handle measure = CALL(jni, JNI_GET_STATIC_METHOD_ID, Handle, driver, "measure", "()V");
    CALL(jni, JNI_CALL_STATIC_VOID_METHOD_A, void, driver, measure, NULL);
}

static void on_ready(Interface tools, Interface jni, Handle thread) {
    wrap_jni(jni);
    jvm.measured = pthread_self();
    jvm.measured_object = CALL(jni, JNI_NEW_GLOBAL_REF, Handle, thread);
}

static int add_capability(int bit) {
    uint64_t capabilities[2] = {(uint64_t)1 << bit};
    return CALL(tools, TI_ADD_CAPABILITIES, int, capabilities);
}

/* `options` is the folder for the results. */
void agent_loaded(Interface vm, char *options) {
    if (CALL(vm, GET_ENV, int, &tools, JVMTI_1_2) || add_capability(CAN_SET_BREAKPOINTS) || add_capability(CAN_SEE_BINDING)) return;
    add_capability(CAN_START_EARLY); /* so that `Thread` is seen to be bound. JDK 8 neither has nor needs it. */
    snprintf(folder, sizeof folder, "%s", options);
    if (start_counting_jvm((*vm)[GET_ENV]))
        listen_for(tools, (Callbacks){[VM_INIT] = on_ready, [BREAKPOINT] = on_breakpoint, [NATIVE_METHOD_BIND] = on_native_bound});
}

const char *measured_java_stack(void) {
    JavaFrame frames[JAVA_DEPTH];
    int32_t depth;
    if (CALL(tools, TI_GET_STACK_TRACE, int, jvm.measured_object, 0, JAVA_DEPTH, frames, &depth)) return NULL;
    return named_stack(java_env(), frames, depth);
}

/* A jar's library is often unpacked, loaded and deleted. A link in our folder keeps its symbols. */
static void keep_if_library(const char *path) {
    char kept[2 * PATH_MAX];
    const char *name = is_in_jvm() ? strrchr(path, '/') : NULL;
    if (name && strstr(name, ".so") && snprintf(kept, sizeof kept, "%s%s", folder, name) > 0) {
        void *loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (loaded) link(path, kept), dlclose(loaded);
    }
}

#define DELETER(name)                              \
    EXPORT int name(const char *path) {            \
        static int (*real)(const char *);          \
        if (!real) real = dlsym(RTLD_NEXT, #name); \
        keep_if_library(path);                     \
        return real(path);                         \
    }
DELETER(remove)
DELETER(unlink)

NATIVE_METHOD(bool, isPreloaded) { return is_in_jvm() && meter->footprint && meter->records; }
NATIVE_METHOD(void, collect) { CALL(tools, TI_FORCE_GARBAGE_COLLECTION, int); }

NATIVE_METHOD(int64_t, count, int what) {
    return (int64_t[]){meter->native_bytes, meter->native_blocks, jvm.allocations, jvm.mapped, jvm.references, jvm.threads}[what];
}

NATIVE_METHOD(void, stopAt, Handle reflected) {
    lift_breakpoint();
    if (!reflected) return;
    Handle method = CALL(jni, JNI_FROM_REFLECTED_METHOD, Handle, reflected); /* which initialises its class, and may throw */
    if (method) CALL(tools, TI_SET_BREAKPOINT, int, awaited_method = method, (int64_t)0);
}

NATIVE_METHOD(void, record, int one_in) {
    if (one_in) jvm.one_in = one_in;
    __atomic_store_n(&meter->smallest_recorded, one_in ? 0 : SIZE_MAX, __ATOMIC_RELEASE);
}

/* A stack is known by a number or an address. After a collision it is only written again. */
static bool is_new(uintptr_t *seen, uintptr_t stack) {
    uintptr_t *slot = &seen[mixed(0, stack) % SEEN_SLOTS], former = *slot;
    *slot = stack;
    return stack && stack != former;
}

static void write_java_stack(FILE *file, uintptr_t *seen, const char *text) {
    if (is_new(seen, (uintptr_t)text)) fprintf(file, "java\t%zu\t%s%c", (size_t)text, text, 0);
}

static void write_places(FILE *file, uint32_t stack) {
    Dl_info place;
    fprintf(file, "native\t%u%c", stack, 0);
    for (int depth = 0; depth < STACK_DEPTH && stacks[stack][depth] && dladdr(stacks[stack][depth] - 1, &place); depth++)
        fprintf(file, "place\t%u\t%td\t%s%c", stack, stacks[stack][depth] - 1 - place.dli_fbase, place.dli_fname, 0);
}

/* What a descriptor is open on. Empty if it has been closed. */
static void read_target(int descriptor, char target[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = 0;
}

/* Lines of fields between tabs, for checks/leaks/jvm.py. Each ends in a null, since a path may hold anything else. */
NATIVE_METHOD(void, saveRecords, Handle name) {
    const char *path = CALL(jni, JNI_GET_STRING_UTF_CHARS, const char *, name, NULL);
    FILE *file = fopen(path, "w");
    CALL(jni, JNI_RELEASE_STRING_UTF_CHARS, void, name, path);
    uintptr_t *seen = __libc_calloc(SEEN_SLOTS, sizeof *seen);
    for (uint32_t index = 1; file && seen && index < meter->record_count; index++) {
        pthread_mutex_lock(&records_lock);
        Record each = meter->records[index];
        pthread_mutex_unlock(&records_lock);
        char target[PATH_MAX];
        *target = 0;
        if (each.kind == DESCRIPTOR) read_target(each.key, target);
        if (each.kind == NOTHING || (each.kind == DESCRIPTOR && !*target)) continue;
        uint32_t weight = each.kind == NATIVE && each.size < LARGE ? jvm.one_in : 1;
        fprintf(file, "record\t%u\t%u\t%zu\t%u\t%zu\t%zu\t%s%c", weight, each.kind, each.size, each.stack,
                (size_t)each.java_stack, (size_t)each.measured_stack, target, 0);
        if (is_new(seen, each.stack)) write_places(file, each.stack);
        write_java_stack(file, seen, each.java_stack);
        write_java_stack(file, seen, each.measured_stack);
    }
    __libc_free(seen);
    if (file) fclose(file);
}
