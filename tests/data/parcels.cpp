// An extension module, and a C interface for ctypes, with one fault on each error path. -DCORRECT builds its twin.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

#ifdef CORRECT
static const bool correct = true;
#else
static const bool correct = false;
#endif
#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *argument)

FUNCTION(unchecked_malloc) {
    char *text = (char *)malloc(40);
    if (correct && !text) return PyErr_NoMemory();
    text[0] = 0;
    free(text);
    Py_RETURN_NONE;
}

FUNCTION(unchecked_list) {
    PyObject *list = PyList_New(1);
    if (correct && !list) return NULL;
    Py_INCREF(Py_None);
    ((PyListObject *)list)->ob_item[0] = Py_None;
    return list;
}

FUNCTION(unchecked_domains) {
    char *raw = (char *)PyMem_RawMalloc(24);
    if (correct && !raw) return PyErr_NoMemory();
    raw[0] = 0;
    PyMem_RawFree(raw);
    char *memory = (char *)PyMem_Calloc(3, 8);
    if (correct && !memory) return PyErr_NoMemory();
    memory[0] = 0;
    PyMem_Free(memory);
    char *object = (char *)PyObject_Malloc(24);
    if (correct && !object) return PyErr_NoMemory();
    object[0] = 0;
    PyObject_Free(object);
    Py_RETURN_NONE;
}

FUNCTION(sets_no_error) {
    void *block = PyMem_Malloc(32);
    if (!block) return correct ? PyErr_NoMemory() : NULL;
    PyMem_Free(block);
    Py_RETURN_NONE;
}

FUNCTION(clears_the_error) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, 100);
    if (!bytes && !correct) PyErr_Clear();
    return bytes;
}

FUNCTION(frees_twice) {
    void *first = malloc(48), *second = first ? malloc(64) : NULL;
    if (!second && !correct) free(first);
    free(first);
    free(second);
    return second ? PyBool_FromLong(1) : PyErr_NoMemory();
}

FUNCTION(releases_twice) {
    PyObject *list = PyList_New(0);
    if (!list) return NULL;
    void *block = malloc(16);
    if (!block && !correct) Py_DECREF(list);
    Py_DECREF(list);
    free(block);
    return block ? PyBool_FromLong(1) : PyErr_NoMemory();
}

FUNCTION(leaks_a_block) {
    void *block = malloc(100);
    if (!block) return PyErr_NoMemory();
    void *larger = realloc(block, 200);
    if (!larger && correct) free(block);
    free(larger);
    return larger ? PyBool_FromLong(1) : PyErr_NoMemory();
}

FUNCTION(leaks_a_list) {
    PyObject *list = PyList_New(0);
    if (!list) return NULL;
    void *block = malloc(16);
    if (!block && correct) Py_DECREF(list);
    free(block);
    return block ? list : PyErr_NoMemory();
}

// Only a failure after the first leaks anything.
FUNCTION(leaks_earlier_rows) {
    void *rows[3];
    int made = 0;
    while (made < 3 && (rows[made] = malloc(56))) made++;
    for (int row = 0; row < made && (correct || made == 3); row++) free(rows[row]);
    return made == 3 ? PyBool_FromLong(1) : PyErr_NoMemory();
}

FUNCTION(spins) {
    void *volatile block = malloc(8);
    if (correct && !block) return PyErr_NoMemory();
    while (!block) continue;
    free(block);
    Py_RETURN_NONE;
}

FUNCTION(exits) {
    void *block = malloc(8);
    if (!block && !correct) exit(3);
    free(block);
    return block ? PyBool_FromLong(1) : PyErr_NoMemory();
}

FUNCTION(lets_bad_alloc_out) {
    try {
        delete[] new int[10];
    } catch (const std::bad_alloc &) {
        if (!correct) throw;
        return PyErr_NoMemory();
    }
    Py_RETURN_NONE;
}

FUNCTION(leaks_if_its_callback_fails) {
    void *block = malloc(88);
    if (!block) return PyErr_NoMemory();
    PyObject *result = PyObject_CallObject(argument, NULL);
    if (result || correct) free(block);
    return result;
}

static void work(bool *is_done) {
    char *text = (char *)malloc(72);
    if (text || !correct) text[0] = 0, *is_done = true;
    free(text);
}

FUNCTION(unchecked_in_a_thread) {
    bool is_done = false;
    try {
        std::thread(work, &is_done).join();
    } catch (const std::exception &) {
    }
    return is_done ? PyBool_FromLong(1) : PyErr_NoMemory();
}

// The rest are the same in both builds, and no fault of an error path.
FUNCTION(aborts_as_rust_does) {
    void *block = malloc(8);
    if (!block) fputs("memory allocation of 8 bytes failed\n", stderr), abort();
    free(block);
    Py_RETURN_NONE;
}

FUNCTION(keeps_a_cache) {
    static void *cache;
    if (!cache && !(cache = malloc(500))) return PyErr_NoMemory();
    return PyBytes_FromStringAndSize(NULL, 100);
}

FUNCTION(always_leaks) { return malloc(300) ? PyBytes_FromStringAndSize(NULL, 100) : PyErr_NoMemory(); }
FUNCTION(calls) { return PyObject_CallObject(argument, NULL); }

extern "C" void *parcel_open() { return malloc(80); }
extern "C" void parcel_close(void *parcel) { free(parcel); }

extern "C" int parcel_pack(void *parcel) {
    void *label = malloc(20), *box = label ? malloc(30) : NULL;
    if (box || correct) free(label);
    free(box);
    return box != NULL;
}

#define METHOD(name) {#name, name, METH_NOARGS}
static PyMethodDef methods[] = {
    METHOD(unchecked_malloc), METHOD(unchecked_list), METHOD(unchecked_domains), METHOD(sets_no_error),
    METHOD(clears_the_error), METHOD(frees_twice), METHOD(releases_twice), METHOD(leaks_a_block), METHOD(leaks_a_list),
    METHOD(leaks_earlier_rows), METHOD(spins), METHOD(exits), METHOD(lets_bad_alloc_out), METHOD(unchecked_in_a_thread),
    METHOD(aborts_as_rust_does), METHOD(keeps_a_cache), METHOD(always_leaks), {"calls", calls, METH_O},
    {"leaks_if_its_callback_fails", leaks_if_its_callback_fails, METH_O}, {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "parcels", NULL, -1, methods};

PyMODINIT_FUNC PyInit_parcels() {
    char *table = (char *)malloc(16);
    if (correct && !table) return PyErr_NoMemory();
    table[0] = 0;
    free(table);
    return PyModule_Create(&definition);
}
