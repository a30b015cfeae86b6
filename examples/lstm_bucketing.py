"""Train a stacked-LSTM language model over buckets of sentence lengths. Runs on MXNet and on the reference engine.

bindprobe run examples/lstm_bucketing.py --reference
bindprobe diff examples/lstm_bucketing.py --with mxnet==1.9.1 --with 'numpy<1.24'
"""

import random

import mxnet as mx
import numpy as np

EMBEDDING, HIDDEN, LAYERS = 24, 48, 2
BATCH, EPOCHS, BUCKETS = 16, 6, [6, 10, 14, 18]
PADDING = 0

GRAMMAR = {
    "sentence": ["subject verb subject", "subject verb subject place", "subject verb subject and subject sleeps"],
    "subject": ["the noun", "a noun", "the adjective noun", "a adjective adjective noun"],
    "place": ["in the room", "near a adjective room"],
    "noun": ["cat", "dog", "fox", "owl", "hen", "ant"],
    "adjective": ["red", "old", "shy", "big"],
    "verb": ["sees", "likes", "follows", "feeds"],
    "room": ["barn", "yard", "wood"],
}


def expand(word):
    if word not in GRAMMAR:
        return [word]
    return [leaf for part in random.choice(GRAMMAR[word]).split() for leaf in expand(part)]


random.seed(1)
np.random.seed(1)
mx.random.seed(1)

sentences, vocabulary = mx.rnn.encode_sentences([expand("sentence") for _ in range(1200)], invalid_label=PADDING)
training = mx.rnn.BucketSentenceIter(sentences[:1000], BATCH, BUCKETS, invalid_label=PADDING)
held_out = mx.rnn.BucketSentenceIter(sentences[1000:], BATCH, BUCKETS, invalid_label=PADDING)

stack = mx.rnn.SequentialRNNCell()
for layer in range(LAYERS):
    stack.add(mx.rnn.LSTMCell(HIDDEN, prefix=f"lstm{layer}_"))


def network(length):
    words = mx.sym.Embedding(mx.sym.Variable("data"), input_dim=len(vocabulary), output_dim=EMBEDDING, name="embed")
    states, _ = stack.unroll(length, inputs=words, merge_outputs=True)
    scores = mx.sym.FullyConnected(mx.sym.Reshape(states, shape=(-1, HIDDEN)), num_hidden=len(vocabulary), name="pred")
    label = mx.sym.Reshape(mx.sym.Variable("softmax_label"), shape=(-1,))
    loss = mx.sym.SoftmaxOutput(scores, label, use_ignore=True, ignore_label=PADDING, name="softmax")
    return loss, ("data",), ("softmax_label",)


model = mx.mod.BucketingModule(network, default_bucket_key=training.default_bucket_key)
model.fit(
    training,
    eval_data=held_out,
    eval_metric=mx.metric.Perplexity(PADDING),
    initializer=mx.init.Xavier(),
    optimizer="adam",
    optimizer_params={"learning_rate": 0.002},
    num_epoch=EPOCHS,
    eval_end_callback=lambda param: print(f"epoch {param.epoch}: perplexity {param.eval_metric.get()[1]:.3f}"),
)
