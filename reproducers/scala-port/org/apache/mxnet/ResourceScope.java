package org.apache.mxnet;

import java.util.*;

/** Owns what its thread makes while it is the innermost scope. */
public final class ResourceScope implements AutoCloseable {
    private static final ThreadLocal<Deque<ResourceScope>> STACK = ThreadLocal.withInitial(ArrayDeque::new);
    private final List<NDArray> members = new ArrayList<>();

    public ResourceScope() {
        enter();
    }

    /** Opens it once more, as Scala can from 1.4.1. Only the last `close` disposes. */
    public ResourceScope enter() {
        STACK.get().push(this);
        return this;
    }

    static void join(NDArray array) {
        if (!STACK.get().isEmpty()) STACK.get().peek().members.add(array);
    }

    @Override
    public void close() {
        STACK.get().removeFirstOccurrence(this);
        if (!STACK.get().contains(this)) members.forEach(NDArray::dispose);
    }
}
