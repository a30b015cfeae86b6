/* An extension that reads index -1 of an empty array, which does no harm on an ordinary heap. */
#include <Python.h>

static PyObject *last_square(PyObject *module, PyObject *number) {
    long count = PyLong_AsLong(number);
    if (count < 0 || count > 100) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "out of range");
    long *squares = malloc(101 * sizeof *squares);
    if (!squares) return PyErr_NoMemory();
    for (long index = 0; index < count; index++) squares[index] = index * index;
    long last = squares[count - 1];
    free(squares);
    return PyLong_FromLong(last);
}

static PyMethodDef methods[] = {{"last_square", last_square, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tails", NULL, -1, methods};

PyMODINIT_FUNC PyInit_tails(void) { return PyModule_Create(&definition); }
