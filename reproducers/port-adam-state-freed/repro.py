"""A port of a bug in MXNet's Scala binding: its ownership rule, in Python, over the real libmxnet.so. No JVM runs.

In Scala 1.4.0, an array belongs to the scope that is open when it is made, and FeedForward opens one for each epoch.
Adam makes its state at the first update. With the argument 1.4.1, it does so in the scope that owns the updater.
"""
import contextlib
import ctypes
import importlib.util
import os
import sys

os.environ["MXNET_ENGINE_TYPE"] = "NaiveEngine"  # One thread, so that the heap is the same on every run.
RULE = sys.argv[1] if len(sys.argv) > 1 else "1.4.0"
lib = ctypes.CDLL(os.path.join(os.path.dirname(importlib.util.find_spec("mxnet").origin), "libmxnet.so"))
scopes = []


@contextlib.contextmanager
def using(scope, closing=True):
    scopes.append(scope)
    yield scope
    scopes.pop()
    for handle in scope if closing else ():
        lib.MXNDArrayFree(handle)


def array(*values):
    handle = ctypes.c_void_p()
    lib.MXNDArrayCreateEx((ctypes.c_uint * 1)(len(values)), 1, 1, 0, 0, 0, ctypes.byref(handle))
    lib.MXNDArraySyncCopyFromCPU(handle, (ctypes.c_float * len(values))(*values), ctypes.c_size_t(len(values)))
    scopes[-1].append(handle)
    return handle


def adam_update(*inputs):
    operator, count = ctypes.c_void_p(), ctypes.c_int(1)
    lib.NNGetOpHandle(b"adam_update", ctypes.byref(operator))
    handles, outputs = (ctypes.c_void_p * 4)(*inputs), ctypes.pointer(inputs[0])
    keys, values = (ctypes.c_char_p * 1)(b"lr"), (ctypes.c_char_p * 1)(b"0.001")
    status = lib.MXImperativeInvoke(operator, 4, handles, ctypes.byref(count), ctypes.byref(outputs), 1, keys, values)
    assert status == 0 and lib.MXNDArrayWaitAll() == 0


with using([]) as training:
    weight, gradient, state = array(1, 2), array(0.5, -0.5), None
    for epoch in range(2):
        with using([]) as this_epoch:
            if state is None:
                with using(training if RULE == "1.4.1" else this_epoch, closing=False):
                    state = array(0, 0), array(0, 0)
            # In the second epoch these take the place of the dead state, so Adam quietly updates the wrong arrays.
            batch = [array(0, 0) for _ in range(8)]
            adam_update(weight, gradient, *state)
            predictions = [array(0, 0) for _ in range(8)]
        print("epoch", epoch)
