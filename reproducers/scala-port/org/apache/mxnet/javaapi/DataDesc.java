package org.apache.mxnet.javaapi;

/** Here, a model takes its shapes from its inputs. */
public final class DataDesc {
    public DataDesc(String name, Shape shape, DType type, String layout) {}
}
