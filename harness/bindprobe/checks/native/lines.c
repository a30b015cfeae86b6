/* Which line of the script each thread is on.
 *
 * A trace function in Python would allocate at every call, and would keep a frame's locals alive in a snapshot.
 */
#include "python.h"

#define MAX_NESTING 128

static Object *script, *importer, *code_name, *file_name;
static uint32_t unshared, *latest = &unshared; /* for threads that are not running the script themselves */
static THREAD_LOCAL uint32_t own_line, depth;
static THREAD_LOCAL Object *import_frame;
static THREAD_LOCAL bool is_other_thread, has_returned;
static THREAD_LOCAL struct {
    Object *frame;
    uint32_t calling_line;
} calls[MAX_NESTING]; /* the script's own frames, outermost first */

uint32_t script_line(void) { return own_line ? own_line : *latest; }
bool is_importing(void) { return import_frame; }

static void move_to(uint32_t line) {
    if (line != own_line) line_ended(own_line);
    *latest = own_line = line;
}

static bool runs_file(Object *frame, Object *path) {
    Object *code = PyFrame_GetCode ? PyFrame_GetCode(frame) : PyObject_GetAttr(frame, code_name);
    Object *file = code ? PyObject_GetAttr(code, file_name) : NULL;
    bool same = file && (file == path || PyUnicode_Compare(file, path) == 0);
    if (!file) PyErr_Clear();
    Py_DecRef(file);
    Py_DecRef(code);
    return same;
}

static void on_call(Object *frame) {
    if (import_frame || !script) return; /* A thread may start before the script is followed. */
    if (runs_file(frame, script)) {
        if (depth == MAX_NESTING) return;
        calls[depth].frame = frame;
        calls[depth++].calling_line = own_line;
    } else if (runs_file(frame, importer)) {
        import_frame = frame;
    }
}

static int on_event(Object *unused, Object *frame, int event, Object *argument) {
    if (has_returned) has_returned = false, move_to(0);
    bool in_script = depth && frame == calls[depth - 1].frame;
    if (event == TRACE_LINE) {
        if (in_script || (depth == MAX_NESTING && runs_file(frame, script))) move_to(PyFrame_GetLineNumber(frame));
    } else if (event == TRACE_CALL) {
        on_call(frame);
    } else if (event == TRACE_EXCEPTION) {
        if (exception_raised) exception_raised(argument);
    } else if (event == TRACE_RETURN) {
        if (frame == import_frame) import_frame = NULL;
        if (!in_script) return 0;
        /* A frame's locals are freed after this event. With no calling line to give them, they keep the last one. */
        has_returned = --depth == 0 && is_other_thread;
        if (!has_returned) move_to(calls[depth].calling_line);
    }
    return 0;
}

/* Follow the script at `path` on this thread, and keep the latest line of any thread in `word`, if there is one. */
EXPORT void bindprobe_follow(Object *path, uint32_t *word) {
    importer = PyUnicode_InternFromString("<frozen importlib._bootstrap>");
    code_name = PyUnicode_InternFromString("f_code");
    file_name = PyUnicode_InternFromString("co_filename");
    Py_IncRef(script = path);
    if (word) latest = word;
    keep_reference_counts();
    PyEval_SetTrace(on_event, NULL);
}

/* Follow the script on a new thread, which has just entered `frame`. */
EXPORT void bindprobe_follow_thread(Object *frame) {
    is_other_thread = true;
    PyEval_SetTrace(on_event, NULL);
    on_call(frame);
}
