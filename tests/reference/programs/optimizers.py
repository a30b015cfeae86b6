import itertools

import mxnet as mx
import numpy as np

RANDOM = np.random.RandomState(0)


def train(optimizer, steps=6, indices=(0,)):
    update = mx.optimizer.get_updater(optimizer)
    weights = {index: mx.nd.array(RANDOM.randn(2, 2)) for index in indices}
    for _, index in itertools.product(range(steps), indices):
        update(index, mx.nd.array(RANDOM.randn(2, 2)), weights[index])
    print([weight.asnumpy().ravel() for weight in weights.values()], optimizer.num_update)
    return update.states


def sweep(name, decays=(0, 0.1), **settings):
    mx.random.seed(3)
    for wd, rescale, clip in itertools.product(decays, (1, 0.3), (None, 0.4)):
        states = train(mx.optimizer.create(name, wd=wd, rescale_grad=rescale, clip_gradient=clip, **settings))
    print(type(states[0]))
    return states[0]


def case_sgd():
    sweep("sgd")
    print(sweep("SGD", momentum=0.9, learning_rate=0.1))


def case_nag():
    sweep("nag")
    sweep("Nag", decays=[0], momentum=0.9, learning_rate=0.1)  # With decay, 1.9.1 is wrong.


def case_adam():
    sweep("adam")
    print(sweep("ADAM", learning_rate=0.1, beta1=0.5, beta2=0.9, epsilon=0.01, begin_num_update=5))


def case_adagrad():
    print(sweep("adagrad"), sweep("AdaGrad", learning_rate=0.3, eps=0.1))


def case_adadelta():
    print(sweep("adadelta"), sweep("AdaDelta", rho=0.5, epsilon=0.1))


def case_rmsprop():
    print(sweep("rmsprop"), sweep("RMSProp", learning_rate=0.1, clip_weights=0.5, gamma1=0.6))
    print(sweep("rmsprop", centered=True, learning_rate=0.05, gamma2=0.7, epsilon=0.01))


def case_dcasgd():
    print(sweep("dcasgd"), sweep("DCASGD", learning_rate=0.2, lamda=0.5))


def case_sgld():
    sweep("sgld", learning_rate=0.1)


def case_multipliers():
    data = mx.sym.Variable("data")
    net = mx.sym.FullyConnected(data, mx.sym.Variable("a_weight", lr_mult=3, wd_mult=0.5), num_hidden=2, name="a")
    names = {0: "a_weight", 1: "a_bias", 2: "b_gamma"}
    optimizer = mx.optimizer.SGD(learning_rate=0.1, wd=0.2, sym=net, param_idx2name=names)
    print(optimizer.lr_mult, optimizer.wd_mult)
    train(optimizer, indices=(0, 1, 2, 3))
    optimizer.set_lr_mult({"a_bias": 0.1, 2: 5, "b_gamma": 7})
    optimizer.set_wd_mult({"a_bias": 1})
    optimizer.set_learning_rate(0.05)
    train(optimizer, indices=(0, 1, 2, 3))


def case_schedulers():
    schedules = mx.lr_scheduler
    for make in (
        lambda: schedules.FactorScheduler(2, 0.5, base_lr=1),
        lambda: schedules.FactorScheduler(1, 0.1, 0.005, 0.5, warmup_steps=3, warmup_begin_lr=0.1),
        lambda: schedules.MultiFactorScheduler([2, 5], 0.5, 0.3, warmup_steps=1, warmup_mode="constant"),
    ):
        schedule = make()
        print([schedule(count) for count in (0, 1, 2, 3, 7, 2, 30)])
        for name, rate in (("sgd", {}), ("sgd", {"learning_rate": 0.2}), ("adam", {})):
            optimizer = mx.optimizer.create(name, lr_scheduler=make(), **rate)
            train(optimizer, indices=(0, 1))
            print(optimizer.learning_rate, optimizer.lr)


def case_a_scripts_own_optimizer_and_saved_states():
    @mx.optimizer.register
    class Signed(mx.optimizer.Optimizer):
        def create_state(self, index, weight):
            return mx.nd.zeros(weight.shape, weight.context, dtype=weight.dtype)

        def update(self, index, weight, grad, state):
            self._update_count(index)
            state[:] += grad * self.rescale_grad
            weight[:] -= self._get_lr(index) * (mx.nd.sign(state) + self._get_wd(index) * weight)

    train(mx.optimizer.create("signed", wd=0.1))
    first, second = (mx.optimizer.get_updater(mx.optimizer.SGD(momentum=0.5)) for _ in range(2))
    weight = mx.nd.ones(2)
    first([0], [mx.nd.ones(2)], [weight])
    second.set_states(first.get_states())
    second(0, mx.nd.ones(2), weight)
    print(weight)


def case_mistakes():
    for mistake in (
        lambda: mx.optimizer.create("adamm"),
        lambda: mx.optimizer.create("adam", momentum=0.9),
        lambda: mx.optimizer.SGD(lr_scheduler=mx.lr_scheduler.FactorScheduler(1)).set_learning_rate(1),
        lambda: mx.lr_scheduler.FactorScheduler(0),
        lambda: mx.lr_scheduler.FactorScheduler(1, 2),
        lambda: mx.optimizer.get_updater(mx.optimizer.Adam())(0, mx.nd.ones(2), mx.nd.ones(3)),
    ):
        try:
            mistake()
        except Exception as error:
            print(type(error).__name__)
