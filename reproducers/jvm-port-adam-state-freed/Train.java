import java.util.*;
import org.apache.mxnet.*;

/**
 * A port: the scopes of Scala's FeedForward.fit around Adam, on a real JVM and the real libmxnet.so.
 *
 * <p>In 1.4.0 the optimizer makes its state in the scope of the first epoch. From 1.4.1, in that of the whole training.
 */
public class Train {
    public static void main(String[] args) {
        int[][] shapes = {{128, 400}, {128}, {1, 128}, {1}};
        Map<NDArray, List<NDArray>> states = new HashMap<>();
        try (ResourceScope training = new ResourceScope()) {
            Map<NDArray, int[]> weights = new LinkedHashMap<>();
            for (int[] shape : shapes) weights.put(zeros(shape), shape);
            for (int epoch = 0; epoch < 5; epoch++) {
                try (ResourceScope thisEpoch = new ResourceScope()) {
                    for (int batch = 0; batch < 10; batch++)
                        for (NDArray weight : weights.keySet()) {
                            int[] shape = weights.get(weight);
                            if (!states.containsKey(weight))
                                try (ResourceScope owner = (args[0].equals("1.4.0") ? thisEpoch : training).enter()) {
                                    states.put(weight, Arrays.asList(zeros(shape), zeros(shape)));
                                }
                            List<NDArray> inputs = new ArrayList<>(Arrays.asList(weight, zeros(shape)));
                            inputs.addAll(states.get(weight));
                            NDArray.invoke("adam_update", inputs, weight, "lr", "0.001", "clip_gradient", "10");
                        }
                    Lib.call("MXNDArrayWaitAll");
                }
                System.out.println("epoch " + epoch);
            }
        }
    }

    static NDArray zeros(int[] shape) {
        return NDArray.array(new float[Arrays.stream(shape).reduce(1, (a, b) -> a * b)], shape);
    }
}
