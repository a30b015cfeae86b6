"""A model, on the reference engine, of a bug in MXNet's Scala binding. No JVM and no native code runs here.

FeedForward opens a resource scope for each epoch. Adam makes its state at the first update, inside the first of them.
"""
import mxnet as mx
import numpy as np

hidden = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=128, name="fc1")
output = mx.sym.FullyConnected(mx.sym.Activation(hidden, act_type="relu"), num_hidden=1, name="fc2")
network = mx.sym.LinearRegressionOutput(output, mx.sym.Variable("label"), name="loss")
batches = mx.io.NDArrayIter(np.zeros((100, 20, 20)), np.zeros((100, 1)), batch_size=10, label_name="label")

model = mx.model.FeedForward(network, num_epoch=3, optimizer="adam", initializer=mx.init.Normal(0.01), clip_gradient=10)
model.fit(batches, eval_data=batches, eval_metric="mse", epoch_end_callback=lambda epoch, *_: print("epoch", epoch))
