package org.apache.mxnet.javaapi;

public final class Shape {
    final int[] sizes;

    public Shape(int[] sizes) {
        this.sizes = sizes;
    }
}
