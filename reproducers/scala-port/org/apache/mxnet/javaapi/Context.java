package org.apache.mxnet.javaapi;

/** There is only the CPU. */
public final class Context {
    public static Context cpu() {
        return new Context();
    }
}
