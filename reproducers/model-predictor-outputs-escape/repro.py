"""A model, on the reference engine, of a bug in MXNet's Java API. No JVM and no native code runs here.

Predictor makes its outputs on a worker thread, while scopes and collectors belong to the caller's thread.
"""
import os
import tempfile

import mxnet as mx

from bindprobe.reference import NDArrayCollector, Predictor, ResourceScope

network = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=2, no_bias=True, name="fc")
with tempfile.TemporaryDirectory() as folder:
    prefix = os.path.join(folder, "model")
    mx.model.save_checkpoint(prefix, 0, network, {"fc_weight": mx.nd.ones((2, 3))}, {})
    predictor = Predictor(prefix, [mx.io.DataDesc("data", (1, 3), layout="NC")])

escaped = []
for block in (ResourceScope, NDArrayCollector.auto):
    with block() as owner:
        sample = mx.nd.ones((1, 3))
        (result,) = predictor.predict_with_ndarray([sample])
    print(f"{type(owner).__name__}: input disposed {sample.is_disposed}, output disposed {result.is_disposed}")
    if not result.is_disposed:
        escaped.append(type(owner).__name__)
assert not escaped, f"The output outlived its {' and its '.join(escaped)}."
