package org.apache.mxnet;

import java.util.*;

/** Lists what its thread makes inside `withScope`. */
public final class NDArrayCollector {
    private static final ThreadLocal<NDArrayCollector> CURRENT = new ThreadLocal<>();
    private final List<NDArray> members = new ArrayList<>();
    private final boolean disposes;

    private NDArrayCollector(boolean disposes) {
        this.disposes = disposes;
    }

    public static NDArrayCollector auto() {
        return new NDArrayCollector(true);
    }

    public static NDArrayCollector manual() {
        return new NDArrayCollector(false);
    }

    static void join(NDArray array) {
        if (CURRENT.get() != null) CURRENT.get().members.add(array);
    }

    public <T> T withScope(scala.Function0<T> body) {
        NDArrayCollector outer = CURRENT.get();
        CURRENT.set(this);
        try {
            T result = body.apply();
            members.remove(result);
            return result;
        } finally {
            CURRENT.set(outer);
            if (disposes) members.forEach(NDArray::dispose);
        }
    }
}
