/* The Java stack of a thread that misuses a block.
 *
 * Java reads a direct buffer or a segment from compiled code, or from inside the JVM. No thread dump can be had then,
 * and the JVM's own report has neither lines nor inlined methods. AsyncGetCallTrace, made for profilers, has both.
 */
#include "../java_frames.h"
#include "guard.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define THREAD_IN_JVM 6

enum { GET_CLASS_METHODS = 52, GET_LOADED_CLASSES = 78 };
enum { CLASS_LOAD = 55, CLASS_PREPARE = 56 };

typedef struct {
    int32_t location;
    void *method;
} SampledFrame;

typedef struct {
    Interface env;
    int32_t depth; /* negative if the stack cannot be read */
    SampledFrame *frames;
} Sample;

static void (*take_sample)(Sample *sample, int32_t depth, void *context);
static struct sigaction jvm_action;

/* Several threads may fault at once, and any of them may be the one that the JVM reports. */
static void note_stack(const char *text) {
    static uint32_t count;
    uint32_t turn = ADD(count, 1) - 1;
    if (turn < MAX_CULPRITS) directory->culprits[turn] = (Culprit){syscall(SYS_gettid), text};
}

void note_java_caller(void) {
    note_stack(java_stack(NULL));
    Interface env = is_in_unsafe() ? java_env() : NULL;
    if (env) set_thread_state(env, THREAD_IN_NATIVE); /* as below */
}

static const char *interrupted_stack(void *context) {
    const char *text = java_stack(NULL);
    Interface env = text ? NULL : java_env();
    if (!env) return text;
    SampledFrame sampled[JAVA_DEPTH];
    Sample sample = {env, 0, sampled};
    take_sample(&sample, JAVA_DEPTH, context);
    JavaFrame frames[JAVA_DEPTH];
    int depth = 0;
    for (int index = 0; index < sample.depth; index++)
        if (sampled[index].method) frames[depth++] = (JavaFrame){sampled[index].method, sampled[index].location};
    /* JVMTI names methods only for a thread in native code. This one never runs Java again, so it can pass for that. */
    int state = set_thread_state(env, THREAD_IN_NATIVE);
    text = named_stack(env, frames, depth);
    if (state != THREAD_IN_JVM) set_thread_state(env, state); /* A thread dump would wait for it to leave the JVM. */
    return text;
}

static bool is_closed(char *address) {
    if ((size_t)(address - directory->traps) < directory->trap_size * directory->trap_count) return true;
    if (is_in_closed_file(address)) return true;
    Story *story = paged_story(address);
    return story && !(story->state == LIVE && (size_t)(address - story->start) < story->size);
}

/* It returns to the same fault, at which the monitor stops the thread. Without a monitor, the JVM then reports it. */
static void on_fault(int number, siginfo_t *details, void *context) {
    static THREAD_LOCAL bool is_noted;
    if (is_noted || details->si_code <= 0 || !is_closed(details->si_addr))
        return jvm_action.sa_sigaction(number, details, context);
    is_noted = true;
    note_stack(interrupted_stack(context));
}

/* A sample has only those methods that an agent has asked about before. */
static void on_prepared(Interface jvmti, Interface env, void *thread, void *class) {
    int32_t count;
    void **methods;
    if (!JVMTI(jvmti, GET_CLASS_METHODS, void *, int32_t *, void ***)(jvmti, class, &count, &methods))
        JVMTI(jvmti, DEALLOCATE, void *)(jvmti, methods);
}

static void on_loaded(void) {} /* No sample is given unless an agent listens for this. */

static void on_init(Interface jvmti, Interface env, void *thread) {
    int32_t count;
    void **classes;
    if (JVMTI(jvmti, GET_LOADED_CLASSES, int32_t *, void ***)(jvmti, &count, &classes)) return;
    for (int index = 0; index < count; index++) on_prepared(jvmti, env, thread, classes[index]);
    JVMTI(jvmti, DEALLOCATE, void *)(jvmti, classes);

    if (sigaction(SIGSEGV, NULL, &jvm_action) || !(jvm_action.sa_flags & SA_SIGINFO)) return;
    struct sigaction action = jvm_action;
    action.sa_sigaction = on_fault;
    directory->notes_faults = !sigaction(SIGSEGV, &action, NULL);
}

void agent_loaded(Interface vm, char *options) {
    void *library = jvm_library();
    take_sample = library ? dlsym(library, "AsyncGetCallTrace") : NULL;
    /* With -Xcheck:jni, the JVM prints a warning if its handler is replaced. */
    bool *checks_jni = take_sample ? jvm_flag("CheckJNICalls") : NULL, *has_all_lines = jvm_flag("DebugNonSafepoints");
    Interface jvmti;
    if (!checks_jni || *checks_jni || FUNCTION(vm, GET_ENV, int, Interface *, int)(vm, &jvmti, JVMTI_1_2)) return;
    if (has_all_lines) *has_all_lines = true; /* Compiled code otherwise has lines only for its calls. */
    Callbacks callbacks = {[VM_INIT] = on_init, [CLASS_LOAD] = on_loaded, [CLASS_PREPARE] = on_prepared};
    listen_for(jvmti, callbacks);
}
