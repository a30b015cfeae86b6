"""The ways in which bug reports and tutorials use the API."""

import copy
import random
from collections import namedtuple

import mxnet as mx
import numpy as np
from mxnet.io import DataBatch, DataDesc, DataIter
from mxnet.module import BucketingModule
from mxnet.optimizer import Adam

mx.random.seed(0)
np.random.seed(0)
random.seed(0)


def unrolled_by_hand(length, hidden=3):
    weights = [mx.symbol.Variable(f"l0_{name}") for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")]
    c, h = mx.sym.Variable("l0_init_c_beta"), mx.sym.Variable("l0_init_h_beta")
    embedded = mx.sym.Embedding(data=mx.sym.var("data"), input_dim=5, weight=mx.sym.var("e_weight"), output_dim=2)
    words, outputs = mx.sym.SliceChannel(data=embedded, num_outputs=np.int64(length), squeeze_axis=1), []
    for step in range(length):
        from_word = mx.sym.FullyConnected(data=words[step], weight=weights[0], bias=weights[1], num_hidden=hidden * 4)
        gates = mx.sym.SliceChannel(from_word + mx.sym.FullyConnected(h, *weights[2:], hidden * 4), num_outputs=4)
        c = mx.sym.sigmoid(gates[2]) * c + gates[0].sigmoid() * mx.sym.tanh(gates[1])
        h = mx.sym.Activation(gates[3], act_type="sigmoid") * mx.sym.Activation(c, act_type="tanh")
        outputs.append(h)
    scores = mx.sym.FullyConnected(data=mx.sym.Concat(*outputs, dim=0), num_hidden=5, name="pred")
    label = mx.sym.Reshape(data=mx.sym.transpose(data=mx.sym.Variable("softmax_label")), shape=[-1])
    return mx.sym.SoftmaxOutput(data=scores, label=label, name="softmax")


class Sentences(DataIter):
    def __init__(self, keys=(1, 3, 2)):
        super().__init__()
        self.keys = keys
        self.batch_size, self.default_bucket_key = 2, 3
        self.states = [("l0_init_c_beta", (2, 3)), ("l0_init_h_beta", (2, 3))]
        self.provide_data, self.provide_label = [("data", (2, 3)), *self.states], [("softmax_label", (2, 3))]

    def __iter__(self):
        for key in self.keys:
            words = mx.nd.array(np.arange(2 * key).reshape(2, key) % 5)
            shapes = [("data", words.shape), *self.states], [("softmax_label", words.shape)]
            yield DataBatch([words, mx.nd.zeros((2, 3)), mx.nd.zeros((2, 3))], [words], 0, None, key, *shapes)


class Largest(mx.metric.EvalMetric):
    def __init__(self):
        super().__init__("largest")

    def update(self, labels, preds):
        self.sum_metric += preds[0].max().asscalar()
        self.num_inst += 1


class Ramp(mx.init.Initializer):
    def _init_weight(self, name, arr):
        arr[:] = np.linspace(-1, 1, arr.size).reshape(arr.shape)


def case_a_scripts_own_cell_iterator_metric_and_initializer():
    names = ["data", "l0_init_c_beta", "l0_init_h_beta"], ["softmax_label"]
    module = BucketingModule(
        sym_gen=lambda key: (unrolled_by_hand(key), *names), default_bucket_key=3, context=mx.cpu()
    )
    metric = Largest()
    module.fit(Sentences(), eval_metric=metric, initializer=Ramp(), optimizer=Adam(rescale_grad=0.5), num_epoch=2)
    print(metric.get(), module.score(Sentences(), mx.metric.Perplexity(ignore_label=None)), module.get_params())


def case_feed_forward_with_buckets():
    model = mx.model.FeedForward(unrolled_by_hand, ctx=[mx.cpu()], num_epoch=2, momentum=0.9, initializer=Ramp())
    # In 1.9.1 it cannot bind a smaller bucket.
    model.fit(X=Sentences([3, 3]), eval_metric=Largest(), batch_end_callback=lambda param: print(param.eval_metric))
    print(sorted(model.arg_params.items()))


def case_a_bare_executor():
    net = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=1, name="f"), name="l")
    executor = net.simple_bind(ctx=mx.cpu(), x=(4, 2))
    updater = mx.optimizer.get_updater(mx.optimizer.create("sgd", momentum=0.5, learning_rate=0.05))
    for _ in range(3):
        executor.forward(is_train=True, x=np.arange(8).reshape(4, 2) / 4, l_label=mx.nd.arange(4))
        executor.backward()
        for index, (weight, gradient) in enumerate(zip(executor.arg_arrays, executor.grad_arrays, strict=True)):
            updater(index, gradient, weight)
    print(executor.output_dict, executor.arg_dict, updater.states, executor.aux_dict)
    print("%.4f" % executor.outputs[0].asnumpy().mean(), np.float(2), executor.outputs[0].shape)  # noqa: UP031


def case_inference_with_a_bare_batch_and_a_part_of_the_network():
    hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.Flatten(mx.sym.var("data")), num_hidden=3, name="a"), name="r")
    module = mx.mod.Module(symbol=mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=2), name="softmax"))
    module.bind(for_training=False, data_shapes=[DataDesc("data", (1, 2, 2), np.float32, "NCT")])
    module.init_params(initializer=mx.init.Xavier(rnd_type="gaussian", magnitude=2.34))
    module.forward(namedtuple("Batch", ["data", "label"])([mx.nd.ones((1, 2, 2))], None))
    part = mx.mod.Module(module.symbol.get_internals()["r_output"], label_names=None)
    part.bind([("data", (1, 2, 2))], for_training=False)
    part.set_params(*copy.deepcopy(module.get_params()))
    part.forward(namedtuple("Batch", ["data"])([mx.nd.ones((3, 2, 2))]))
    print(module.get_outputs(), part.get_outputs(), part.output_shapes)


def case_time_major_batches_and_checkpoints_by_gate():
    cell = mx.rnn.SequentialRNNCell()
    cell.add(mx.rnn.LSTMCell(num_hidden=2, prefix="l0_"))

    def generate(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=4, output_dim=2, name="e")
        states = cell.unroll(length, words, layout="TNC", merge_outputs=True)[0].reshape((-1, 2))
        scores = mx.sym.FullyConnected(states, num_hidden=4, name="p")
        return mx.sym.SoftmaxOutput(scores, mx.sym.var("softmax_label").reshape((-1,))), ["data"], ["softmax_label"]

    data = mx.rnn.BucketSentenceIter([[1, 2], [3, 2, 1], [2, 2], [1, 1, 3]] * 2, 4, layout="TN")
    module = BucketingModule(generate, data.default_bucket_key)
    module.fit(data, num_epoch=1, eval_metric="loss", epoch_end_callback=mx.rnn.do_rnn_checkpoint(cell, "rnn"))
    print(list(mx.nd.load("rnn-0001.params")), mx.rnn.load_rnn_checkpoint(cell, "rnn", 1), module.output_shapes)


def case_refusals():
    unlabelled, symbol = mx.io.NDArrayIter(np.ones((2, 2))), mx.sym.var("data")
    for refused in (
        lambda: mx.mod.Module(symbol, label_names=None).bind(unlabelled.provide_data, unlabelled.provide_label),
        lambda: symbol.__iadd__(1),
        lambda: bool(symbol),
    ):
        try:
            print(refused())
        except Exception as error:
            print(type(error).__name__)
