import itertools
import random

import mxnet as mx
import numpy as np


def epochs(batches, count=3):
    print(batches.provide_data, batches.provide_label, batches.batch_size)
    for _ in range(count):
        for batch in batches:
            print([array.asnumpy().tolist() for array in batch.data + batch.label], batch.pad, batch.bucket_key)
        print("reset")
        batches.reset()


def case_array_iterator():
    np.random.seed(1)
    for last, rows, shuffle in itertools.product(("pad", "discard", "roll_over"), (5, 6, 7), (False, True)):
        epochs(mx.io.NDArrayIter(np.arange(rows), np.arange(rows) * 10, 3, shuffle, last), 4)
    epochs(mx.io.NDArrayIter(np.arange(2.0), None, 5))


def case_array_iterator_names():
    one, two = np.ones((2, 2)), mx.nd.zeros((2,))
    epochs(mx.io.NDArrayIter([one, two], [two], label_name="target"), 1)
    epochs(mx.io.NDArrayIter({"z": one, "a": two}, {"y": two}, 2), 1)
    batches = mx.io.NDArrayIter(np.arange(4), batch_size=3)
    while batches.iter_next():
        print(batches.getdata(), batches.getlabel(), batches.getpad(), batches.getindex())
    batches.hard_reset()
    print(
        batches.next(), mx.io.DataBatch([two], [two]), tuple(mx.io.DataDesc("a", (1,), layout="TN")), batches.num_data
    )


def case_sentence_iterator():
    random.seed(1)
    np.random.seed(1)
    sentences = [list(range(start, start + 1 + start % 5)) for start in range(17)]
    for options in ({}, {"buckets": [4, 2, 3, 9]}, {"buckets": [2, 4], "invalid_label": 0, "layout": "TN"}):
        batches = mx.rnn.BucketSentenceIter(sentences, 2, **options)
        print(batches.default_bucket_key, batches.buckets, batches.next().provide_label)
        epochs(batches, 2)
    print(mx.rnn.encode_sentences([["a", "b"], ["b", "c"]], invalid_label=1))


def case_metrics():
    labels = [mx.nd.array([0, 2, 1, -1])], [mx.nd.array([1, 1, 0, 0])]
    guess = [mx.nd.softmax(mx.nd.array([[3, 1, 0], [0, 1, 2], [2, 1, 0], [0, 0, 5]]))]
    custom = mx.metric.np(lambda label, pred: (pred.sum() + label.sum(), 2))
    perplexities = mx.metric.Perplexity(-1), mx.metric.Perplexity(None, name="p")
    for wanted in ("acc", "Accuracy", "ce", "mse", "rmse", "mae", "loss", ["acc", "mse"], custom, *perplexities):
        metric = mx.metric.create(wanted)
        print(metric.get())
        for label in labels:
            metric.reset_local()
            metric.update(label, guess)
        print(metric.get_name_value(), metric.get_global_name_value(), metric)
    for name, pred in (("acc", [0.9, 2, 1, 1]), ("mse", [[1], [1], [1], [1]]), ("acc", [[1, 0]])):
        try:
            metric = mx.metric.create(name)
            metric.update(labels[0], [mx.nd.array(pred)])
            print(metric.get(), metric.num_inst)
        except ValueError as error:
            print("refused:", error)


def case_initializers():
    mx.random.seed(7)
    init = mx.init
    for rule in (
        init.Uniform(),
        init.Normal(2),
        init.Xavier(),
        init.Xavier("gaussian", "out", 2),
        init.Xavier(factor_type="in"),
        init.One(),
        init.create("zeros"),
        init.Constant(3),
        init.Mixed(["a_b", ".*"], [init.One(), init.Constant(5)]),
    ):
        for name in ("a_weight", "a_bias", "a_gamma", "a_beta", "a_min", "a_max", "a_other"):
            array = mx.nd.full((2, 1, 3), 9)
            try:
                rule(init.InitDesc(name), array)
                print(name, array.asnumpy().ravel())
            except ValueError:
                print(name, "refused")
    array = mx.nd.ones(8)
    init.Zero()(init.InitDesc("b", {"__init__": init.LSTMBias(2).dumps()}), array)
    print(array, init.Xavier().dumps(), init.Uniform(0.1).scale)
