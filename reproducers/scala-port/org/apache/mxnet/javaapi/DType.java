package org.apache.mxnet.javaapi;

/** There is only float32. */
public final class DType {
    public static DType Float32() {
        return new DType();
    }
}
