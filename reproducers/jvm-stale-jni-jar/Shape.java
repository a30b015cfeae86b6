import org.platanios.tensorflow.jni.Tensor;

/**
 * A reconstruction: the report has no reproducer, and its release, 0.2.0, could not be fetched.
 *
 * <p>The old shim calls TFE_TensorHandleNumDims without the status argument that the new core library writes to.
 */
public class Shape {
    public static void main(String[] args) {
        int float64 = 2;
        long tensor = Tensor.eagerAllocate(Tensor.allocate(float64, new long[] {2}, 16));
        System.out.println("shape " + Tensor.eagerShape(tensor)[0]);
    }
}
