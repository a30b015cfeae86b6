import copy
import pickle

import mxnet as mx
import numpy as np
from mxnet import nd

a = nd.arange(6).reshape(2, 3) - 2
cube = nd.arange(24).reshape((2, 3, 4))


def show(expressions):
    for expression in expressions.split(";"):
        try:
            print(expression.strip(), repr(eval(expression.strip())))
        except Exception as error:
            print(expression.strip(), type(error).__name__)


def case_making():
    show("""
        nd.array([[1, 2]]); nd.array(np.arange(3)).dtype; nd.array([1.7], dtype='int32');
        nd.array(a.astype('f8')).dtype; nd.zeros(2); nd.ones((1, 2), mx.cpu()); nd.full((2,), 7);
        nd.empty((2, 2)).shape; nd.eye(2); nd.arange(1, 3, .5, 2); nd.zeros_like(a); nd.ones_like(a); nd.ones(0);
        nd.array([[1], [1, 2]]); nd.one_hot(nd.array([0, 2, 5]), 3); type(a); a.context; a.ctx; a.size; a.ndim;
        len(a); a.stype; a.dtype; mx.current_context() == mx.cpu(0); a.nope; pickle.loads(pickle.dumps(a));
        copy.deepcopy(a); mx.__version__; mx.context.num_gpus(); nd.nope
    """)
    print(a, a.asnumpy(), a[0][1].asscalar(), [a.sum().asscalar()], copy.copy(a).shape, len(pickle.dumps(a)) > 0)


def case_arithmetic():
    show("""
        a + 1; 1 - a; a * a; a / 4; 2 / a; a ** 2; 2 ** a; a % 4; 7 % (a + 3); -a; abs(a); a + nd.ones(3);
        a + nd.ones(2); a + np.ones(3); np.float32(2) * a; np.float64(2) - a; a == 1; a != a; a > 0; 0 >= a;
        a < a.T.T; a == None; a.astype('int32') / 2; a.astype('int32') * 0.5; a + a.astype('int32'); bool(a);
        bool(a[0, 0]); float(a[0, 0]); nd.maximum(a, 0); nd.minimum(1, a); nd.maximum(1, 2); nd.power(a, 2);
        nd.add(a, a); nd.subtract(1, a); nd.multiply(a, 2); nd.divide(a, 2); nd.equal(a, 0); nd.add_n(a, a, a);
        nd.elemwise_add(a, a[0]); a.asscalar()
    """)


def case_functions():
    show("""
        a.sum(); a.sum(0); a.sum(axis=(0, 1), keepdims=True); a.sum(axis=5); a.mean(axis=1);
        cube.max(axis=1, exclude=True); a.min(); a.argmax(); a.argmax(axis=1); nd.argmin(a, 0); a.norm();
        nd.norm(a, axis=1); a.clip(-1, 1); a.sqrt(); nd.log(a); nd.round(a / 2); nd.softmax(a);
        nd.softmax(a, axis=0); nd.dot(a, a.T); nd.dot(a[0], a[0]); nd.dot(a, a); nd.dot(a, a, transpose_b=True);
        nd.dot(a, a[0]); nd.concat(a, a, dim=0); nd.concatenate([a, a], axis=1); nd.stack(a, a, axis=1);
        nd.split(a, 3); nd.split(a, 2, axis=0, squeeze_axis=True); nd.split(a, 2); a.expand_dims(0);
        cube.flatten().shape; cube.transpose((1, 0, 2)).shape; cube.T.shape; cube.swapaxes(0, 1).shape;
        a[:1].squeeze(); nd.FullyConnected(a, a, a[:, 0], num_hidden=2); nd.Activation(a, act_type='tanh');
        nd.Dropout(a); nd.Embedding(nd.array([1, -1, 9]), a, input_dim=2, output_dim=3);
        nd.pick(a, nd.array([0, 9]))
    """)


def case_reshaping():
    show("""
        cube.reshape((0, -1)).shape; cube.reshape(-3, 4).shape; cube.reshape((-2, 1)).shape;
        cube.reshape(-1).shape; cube.reshape((-4, 1, -1, -2)).shape;
        cube.reshape(shape=(-1, 0), reverse=True).shape; a.reshape(5); a.reshape(7); a.reshape(-1, 4);
        nd.reshape(cube, (4, -1)).shape; nd.Reshape(cube, shape=(2, -3)).shape
    """)


def case_indexing():
    show("""
        a[0]; a[-1]; a[5]; a[0, 1]; a[:, 1]; a[0:1]; a[:, ::-1]; a[None]; a[[1, 0]]; a[nd.array([1])]; a[..., 0];
        list(a)
    """)
    b = nd.zeros((3, 2))
    b[0] = 1
    b[1:] = np.array([[2, 3], [4, 5]])
    b[:, 1] += 10
    b[2][0] = 7
    b[1:2][:] = nd.array([8, 9])
    b[:, 0][:] = -1
    b.reshape(6)[1] = 20
    c = b
    c *= 2
    c -= nd.ones(2)
    print(b, nd.ones((3, 2)).copyto(b.copy()), b.as_in_context(mx.cpu()) is b, nd.relu(a, out=nd.zeros((2, 3))))


def case_random_streams():
    mx.random.seed(11)
    print(nd.random.uniform(shape=3), mx.random.normal(1, 2, (2, 2)), nd.random.randn(2), nd.random_uniform(-1, 1, 2))
    for size in (65, 1000, 70_000):
        print(nd.random.uniform(shape=size)[-2:], nd.random.normal(shape=size)[-2:])


def case_files():
    for data in (a, [a, cube.astype("int64")], {"arg:é": a.astype("float16")}):
        nd.save("arrays.params", data)
        with open("arrays.params", "rb") as file:
            print(file.read().hex(), nd.load("arrays.params"))
    show("nd.load('absent'); nd.save('x', 3); nd.save('x', [3])")
