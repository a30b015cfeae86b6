"""Predict.java on the reference engine, where a result belongs to its caller's scope."""
import sys

import mxnet as mx

from bindprobe.reference import NDArrayCollector, Predictor, ResourceScope

mx.model.save_checkpoint("twin", 0, mx.sym.Activation(mx.sym.Variable("data"), act_type="relu"), {}, {})
predictor = Predictor("twin", [mx.io.DataDesc("data", (1, 3), layout="NC")])
for block in (ResourceScope, NDArrayCollector.auto):
    with block() as owner:
        sample = mx.nd.zeros((1, 3))
        (result,) = predictor.predict_with_ndarray([sample])
        if sys.argv[1:]:
            result.dispose()
    states = ["disposed" if array.is_disposed else "alive" for array in (sample, result)]
    print(f"{type(owner).__name__}: input {states[0]}, result {states[1]}")
