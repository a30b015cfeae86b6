import json

import mxnet as mx
import numpy as np

S = mx.sym
RANDOM = np.random.RandomState(0)
x, y = S.Variable("x"), S.Variable("y")


def run(symbol, values=(), request="write", **shapes):
    """Names, shapes, outputs and gradients, and that the JSON says the same."""
    values = dict(values)
    shapes |= {name: np.shape(value) for name, value in values.items()}
    print(symbol.name, symbol.list_arguments(), symbol.list_outputs(), symbol.infer_shape(**shapes))
    print(json.loads(symbol.tojson()))
    requests = {name: "null" if name in values else request for name in symbol.list_arguments()}
    executor = S.load_json(symbol.tojson()).simple_bind(mx.cpu(), requests, **shapes)
    for name, array in executor.arg_dict.items():
        array[:] = np.array(values[name]) if name in values else RANDOM.uniform(-2, 2, array.shape)
    for _ in range(2):
        outputs = executor.forward(is_train=True)
        executor.backward([mx.nd.array(RANDOM.randn(*output.shape)) for output in outputs])
    print(outputs, executor.grad_dict)


def case_fully_connected():
    run(S.FullyConnected(x, num_hidden=2), x=(2, 3, 2))
    run(S.FullyConnected(data=x, num_hidden=2, no_bias=True, flatten=False, name="f"), request="add", x=(2, 3, 2))
    run(S.FullyConnected(x, y, num_hidden=1), x=(3,))


def case_activation():
    for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
        run(S.Activation(x, act_type=kind), x=(2, 3))
        print(mx.nd.Activation(mx.nd.array([-200, -30, 0, 30, 200]), kind))


def case_unary():
    for name in [
        "relu",
        "sigmoid",
        "tanh",
        "softsign",
        "negative",
        "abs",
        "square",
        "exp",
        "sin",
        "cos",
        "sign",
        "floor",
        "ceil",
        "round",
        "identity",
    ]:
        run(getattr(S, name)(x), x=(4,))
    for symbol in (S.sqrt(x + 3), S.log(x + 3), S.zeros_like(x) + x, S.ones_like(x) * x, S.clip(x, -1, 1)):
        run(symbol, x=(4,))
    for symbol in (S.softmax(x), S.log_softmax(x, axis=0), S.cast(x, "float32")):
        run(symbol, x=(2, 3))


def case_binary():
    for symbol in (x + y, x - y, x * y, x / y, (x + 3) ** y, S.elemwise_add(x, y), S.elemwise_mul(x, y), x * x + x):
        run(symbol, x=(2, 2))
    for symbol in (
        1 + x,
        1 - x,
        x - 1,
        2.5 * x,
        x / 2,
        2 / x,
        x**2,
        -x,
        S.maximum(x, 0.5),
        S.minimum(x, y),
        (x > 0) * x,
    ):
        run(symbol, x=(3,))
    for name in ("add", "sub", "mul", "div", "maximum", "minimum"):
        run(getattr(S, f"broadcast_{name}")(x, y), x=(2, 1), y=(1, 3))
    run(S.add_n(x, y, x), x=(2,))
    run(S.dot(x, y), x=(2, 3), y=(3, 2))
    run(S.dot(x, y, transpose_a=True, transpose_b=True), x=(3, 2), y=(2, 3))


def case_embedding():
    run(S.Embedding(x, input_dim=4, output_dim=2), {"x": [[0, 1.9, -1], [3, 1, 0]]})


def case_rearranging():
    for shape in ((-1, 4), (0, -1), (-2, 1), (-3, 0), (-4, 1, 2, -2)):
        run(S.Reshape(x, shape=shape), x=(2, 1, 2))
    for symbol in (S.Flatten(x), S.expand_dims(x, axis=-1), S.squeeze(x), S.transpose(x, (2, 0, 1)), x.swapaxes(0, 2)):
        run(symbol, x=(2, 1, 3))
    run(S.slice_axis(x, axis=1, begin=1, end=None), x=(2, 3))
    run(S.pick(x, y), {"y": [2, 0]}, x=(2, 3))


def case_splitting_and_joining():
    run(S.SliceChannel(x, num_outputs=2), x=(2, 4))
    run(S.split(x, axis=0, num_outputs=3, squeeze_axis=True)[1], x=(3, 2))
    run(S.Concat(x, y, x), x=(2, 1), y=(2, 2))
    run(S.concat(x, y, dim=0), x=(1, 2), y=(2, 2))
    run(S.stack(x, y, axis=1), x=(2, 2), y=(2, 2))


def case_reductions():
    for symbol in (S.sum(x), x.mean(axis=1), S.max(x, axis=0, keepdims=True), S.min(x), S.norm(x)):
        run(symbol, x=(2, 3))


def case_constants_and_blocks():
    run(S.zeros((0, 2)) + x + S.ones((3, 2)), x=(3, 2))
    run(S.BlockGrad(x * y) + x, x=(2,))
    run(
        S.Group([S.MakeLoss(x * x, grad_scale=3, normalization="batch"), S.stop_gradient(x), S.make_loss(y * x)]),
        x=(2, 2),
    )
    run(S.MakeLoss(x, normalization="valid"), x=(3, 2))


def case_dropout():
    mx.random.seed(2)
    run(S.Dropout(x, p=0.3), x=(3, 4))
    run(S.Dropout(x, p=0), x=(3,))
    print(S.Dropout(x).eval(x=mx.nd.ones(4)))


def case_softmax_output():
    for normalization in ("null", "batch", "valid"):
        for ignore in ({}, {"use_ignore": True}, {"use_ignore": True, "ignore_label": 2, "grad_scale": 0.5}):
            run(S.SoftmaxOutput(x, y, normalization=normalization, **ignore), {"y": [0, 2.7, -1, 7]}, x=(4, 3))
    run(S.SoftmaxOutput(x, y, grad_scale=2), {"y": [[0.5, 0.5], [0.1, 0.9]]}, x=(2, 2))
    run(S.SoftmaxOutput(x, y, preserve_shape=True, normalization="batch"), {"y": [[0, 1], [2, 0]]}, x=(2, 2, 3))


def case_regression_outputs():
    for loss in (S.LinearRegressionOutput, S.LogisticRegressionOutput, S.MAERegressionOutput):
        run(loss(x, y, grad_scale=3), {"y": [[1, 0], [0, 1], [1, 1]]}, x=(3, 2))
        run(loss(x, y), {"y": [1, 0]}, x=(2, 1))
        print(loss(x).infer_shape(x=(4, 1)))


def case_lstm():
    cell = mx.rnn.LSTMCell(2, forget_bias=0.5)
    outputs, states = cell.unroll(3, x, merge_outputs=True)
    run(S.Group([outputs, *states]), x=(2, 3, 1))
    run(S.Group(cell.unroll(2, x, layout="TNC")[0]), x=(2, 3, 1))
    print(cell.state_info, cell.state_shape, outputs.get_internals().list_outputs())


def case_stacked_lstm():
    mx.random.seed(4)
    stack = mx.rnn.SequentialRNNCell()
    for cell in (mx.rnn.LSTMCell(2, "a_"), mx.rnn.DropoutCell(0.25), mx.rnn.LSTMCell(1, "b_")):
        stack.add(cell)
    run(stack.unroll(2, inputs=x, merge_outputs=True)[0], x=(2, 2, 1))
    stack.reset()
    output, states = stack(x, stack.begin_state(func=S.Variable))
    print([state.name for state in states], output.list_arguments(), output.infer_shape(x=(5, 3)))


def case_names_and_attributes():
    with mx.name.Prefix("p_"), mx.AttrScope(ctx_group="one"):
        weight = S.Variable("w", {"mood": "calm"}, shape=(2, 3), lr_mult=2, init=mx.init.Constant(1), __layout__="NC")
        net = S.FullyConnected(x, weight, num_hidden=2, wd_mult=0)
    with mx.name.NameManager():
        print(
            S.relu(x).name, S.relu(x, name="given").name, S.relu(x).name, S.FullyConnected(num_hidden=1).list_inputs()
        )
    print(net, S.Group([x, net]), net.get_children(), net.get_internals()["w"], len(net), net.attr("wd_mult"))
    print({name: sorted(attrs.items()) for name, attrs in sorted(net.attr_dict().items())}, net.list_auxiliary_states())
    print(net.infer_shape(), net.infer_shape_partial(), net.infer_shape(x=(4, 3)), net.infer_type(x="float32"))


def case_mistakes():
    dense, twins = S.FullyConnected(x, num_hidden=2, name="f"), S.Variable("v") + S.Variable("v")
    embedded = S.MakeLoss(S.Embedding(x, input_dim=2, output_dim=2)).simple_bind(mx.cpu(), x=(1,))
    for mistake in (
        lambda: S.FullyConnected(x),
        lambda: S.Activation(x, act_type="rellu"),
        lambda: S.relu(S.split(x, 2)),
        lambda: dense.infer_shape(x=(2, 3), f_weight=(2, 4)),
        lambda: dense.infer_shape(z=(2, 3)),
        lambda: dense.simple_bind(mx.cpu()),
        lambda: dense.bind(mx.cpu(), {"x": mx.nd.ones((1, 1))}),
        lambda: dense["nope"],
        lambda: (x + y).infer_shape(x=(2, 1), y=(2, 3)),
        lambda: S.split(x, 2).infer_shape(x=(2, 3)),
        lambda: S.split(x, 2, squeeze_axis=1).infer_shape(x=(2, 4)),
        lambda: S.SoftmaxOutput(x, y).infer_shape(x=(6, 4), y=(2, 3)),
        lambda: twins.bind(mx.cpu(), {"v": mx.nd.ones(1)}),
        lambda: twins.simple_bind(mx.cpu(), v=(1,)),
        lambda: dense.simple_bind(mx.cpu(), x=(1, 1)).forward(x=mx.nd.ones((2, 1))),
        lambda: (lambda bound: (bound.forward(True), bound.backward()))(dense.simple_bind(mx.cpu(), x=(1, 1))),
        lambda: (embedded.forward(True), embedded.backward(), mx.nd.waitall()),
    ):
        try:
            print(mistake())
        except Exception as error:
            print(type(error).__name__)
