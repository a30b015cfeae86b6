import logging
import random
import re
import warnings

import mxnet as mx
import numpy as np

S = mx.sym
mx.random.seed(1)
random.seed(1)
np.random.seed(1)
ROWS, CLASSES = np.random.randn(11, 3), np.random.randint(0, 2, 11)
SENTENCES = [list(np.random.randint(1, 6, np.random.randint(2, 5))) for _ in range(24)]


def network():
    hidden = S.Activation(S.FullyConnected(S.Variable("data"), num_hidden=3, name="a"), act_type="tanh", name="t")
    return S.SoftmaxOutput(S.FullyConnected(hidden, num_hidden=2, name="b"), name="softmax")


def rows(size=4):
    return mx.io.NDArrayIter(ROWS, CLASSES, size)


def language_model(length):
    words = S.Embedding(S.Variable("data"), input_dim=6, output_dim=2)
    states, _ = mx.rnn.LSTMCell(2).unroll(length, words, merge_outputs=True)
    scores = S.FullyConnected(S.Reshape(states, shape=(-1, 2)), num_hidden=6)
    return S.SoftmaxOutput(scores, S.Reshape(S.Variable("label"), shape=(-1,)), name="out"), ("data",), ("label",)


def sentences():
    return mx.rnn.BucketSentenceIter(SENTENCES, 3, [2, 3, 4], invalid_label=0, label_name="label")


def both():
    """Each kind of module, not yet bound, with its data."""
    return [(mx.mod.Module(network()), rows()), (mx.mod.BucketingModule(language_model, 4), sentences())]


def ready(module, data, **binding):
    module.bind(data.provide_data, data.provide_label, **binding)
    module.init_params(mx.init.Xavier())
    return module


def params(module):
    print({name: array.asnumpy().ravel() for name, array in sorted(module.get_params()[0].items())})


def attempt(label, action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            action()
            print(label, "done", sum(warning.category is UserWarning for warning in caught))
        except Exception as error:
            print(label, type(error).__name__)


def case_preconditions_in_every_state():
    for stage in range(4):
        for module, data in both():
            batch = data.next()
            steps = [lambda m=module, d=data: m.bind(d.provide_data, d.provide_label), module.init_params]
            for step in [*steps, module.init_optimizer][:stage]:
                step()
            print(module.binded, module.params_initialized, module.optimizer_initialized)
            print(module.data_names, module.output_names)
            for name in ("data_shapes", "label_shapes", "output_shapes", "symbol"):
                attempt(name, lambda m=module, n=name: print(getattr(m, n)))
            for name, arguments in [
                ("get_params", ()),
                ("prepare", (batch,)),
                ("forward", (batch,)),
                ("backward", ()),
                ("update", ()),
                ("get_outputs", ()),
                ("get_input_grads", ()),
                ("install_monitor", (mx.mon.Monitor(1),)),
                ("init_optimizer", ()),
                ("init_params", ()),
            ]:
                attempt(name, lambda m=module, n=name, a=arguments: getattr(m, n)(*a))


def case_training_by_hand():
    for optimizer in ("sgd", "adam", "rmsprop", "adagrad", mx.optimizer.SGD(momentum=0.9, wd=0.1, learning_rate=0.1)):
        for module, data in both() if isinstance(optimizer, str) else both()[:1]:
            ready(module, data).init_optimizer(optimizer=optimizer, optimizer_params={"learning_rate": 0.1, "wd": 0.01})
            metric = mx.metric.Perplexity(0)
            for batch in data:
                module.forward_backward(batch)
                module.update()
                module.update_metric(metric, batch.label)
            print(metric.get(), module.get_outputs(), module.get_outputs(False)[0][0].shape)
            params(module)


def case_fit_score_predict():
    def after_batch(param):
        print(param.epoch, param.nbatch, param.eval_metric.get(), param.locals["self"].binded)

    for (module, data), (_, held_out) in zip(both(), both(), strict=True):
        module.fit(
            data,
            held_out,
            ["acc", "ce"],
            lambda epoch, symbol, arguments, aux: print(epoch, symbol, list(arguments), aux),
            [after_batch, mx.callback.Speedometer(4, 2)],
            optimizer_params={"learning_rate": 0.5, "momentum": 0.9},
            eval_end_callback=after_batch,
            eval_batch_end_callback=after_batch,
            initializer=mx.init.Normal(0.5),
            begin_epoch=1,
            num_epoch=3,
        )
        print(module.score(held_out, "acc", num_batch=2), module.predict(held_out, 2))
        print(module.predict(held_out, merge_batches=False)[-1], len(module.predict(held_out, always_output_list=True)))
        print([(outputs[0].shape, number) for outputs, number, _ in module.iter_predict(held_out)])


def case_log_lines():
    class Shown(logging.Handler):
        def emit(self, record):
            print(re.sub(r"(Speed: |cost=)\S+", "", record.getMessage()))

    logging.basicConfig(handlers=[Shown()], level=logging.INFO, force=True)
    callbacks = [mx.callback.Speedometer(2, 2), mx.callback.log_train_metric(4), mx.callback.Speedometer(2, 3, False)]
    module = mx.mod.Module(network())
    module.fit(rows(2), rows(), batch_end_callback=callbacks, num_epoch=2, monitor=mx.mon.Monitor(5, pattern="a_[wo]"))
    module.bind(rows().provide_data)
    module.init_optimizer()


def case_setting_parameters():
    for module, data in both():
        arguments = {name: array + 1 for name, array in ready(module, data).get_params()[0].items()}
        some, extra = dict(sorted(arguments.items())[:1]), {**arguments, "stranger": mx.nd.ones(1)}
        for given, options in [
            (some, {}),
            (some, {"allow_missing": True}),
            (arguments, {"force_init": False}),
            (some, {"allow_missing": True, "force_init": False}),
            (extra, {}),
            (extra, {"allow_missing": True}),
            (extra, {"allow_missing": True, "allow_extra": True}),
            ({name: mx.nd.ones(17) for name in arguments}, {}),
        ]:
            attempt(options, lambda m=module, g=given, o=options: m.set_params(g, {}, **o))
            params(module)
        module.init_params(mx.init.One(), some, None, allow_missing=True, force_init=True)
        params(module)


def case_gradients_of_inputs_and_fixed_parameters():
    data = rows()
    module = ready(
        mx.mod.Module(network(), fixed_param_names=["a_weight", "a_bias", "b_bias"]),
        data,
        inputs_need_grad=True,
        grad_req="add",
    )
    module.init_optimizer()
    for batch in data:
        module.forward_backward(batch)
    module.update()
    print(module.get_input_grads(), module.get_input_grads(False), module._exec_group.grad_arrays)
    params(module)
    headless = mx.mod.Module(network().get_internals()["t_output"], label_names=None)
    headless.bind([("data", (2, 3))], inputs_need_grad=True)
    headless.init_params()
    headless.forward(mx.io.DataBatch([mx.nd.ones((2, 3))]))
    headless.backward([mx.nd.ones((2, 3))])
    print(headless.get_input_grads(), headless.label_shapes)
    attempt("inference", lambda: ready(mx.mod.Module(network()), data, for_training=False).backward())
    frozen = ready(mx.mod.Module(network()), data, for_training=False)
    frozen.init_optimizer()
    attempt("update", frozen.update)
    attempt("both", lambda: ready(mx.mod.Module(network()), data, for_training=False, inputs_need_grad=True))


def case_reshaping_sharing_and_borrowing():
    first = ready(mx.mod.Module(network()), rows())
    first.init_optimizer(optimizer_params={"momentum": 0.9, "learning_rate": 0.5})
    second = mx.mod.Module(network())
    second.bind(rows(2).provide_data, rows(2).provide_label, shared_module=first)
    third = ready(mx.mod.Module(network()), rows())
    third.borrow_optimizer(first)
    for module, size in ((first, 4), (second, 2), (first, 7), (third, 4), (first, 1)):
        module.forward_backward(rows(size).next())
        module.update()
        print(module.data_shapes, module.label_shapes, module.output_shapes)
        params(module)
    first.reshape([("data", (5, 3))], [("softmax_label", (5,))])
    print(first.data_shapes, first.predict(ROWS[:4]))
    attempt("without the label", lambda: first.predict(ROWS[:2]))


def case_states():
    net = S.MakeLoss(S.FullyConnected(S.Variable("data"), num_hidden=2, name="a") * S.Variable("memory"))
    module = mx.mod.Module(net, label_names=[], state_names=["memory"])
    module.bind([("data", (1, 3))])
    module.init_params()
    module.set_states(value=2)
    print(module.predict(ROWS[:1]), list(module.get_params()[0]))
    module.set_states([[mx.nd.ones((1, 2))]])
    print(module.get_states(False))


def case_buckets():
    keys = []

    def generate(length):
        keys.append(length)
        return language_model(length)

    data = sentences()
    module = ready(mx.mod.BucketingModule(generate, 4, context=[mx.cpu()]), data, grad_req="add")
    module.switch_bucket(2, [("data", (3, 2))], [("label", (3, 2))])
    module.init_optimizer(optimizer="adam")
    for batch in data:
        module.prepare(batch)
        print(module._curr_bucket_key, sorted(module._buckets), module.data_shapes)
        module.forward_backward(batch)
        module.update()
    print(keys, module.symbol.list_arguments())
    params(module)
    module.bind(data.provide_data, data.provide_label, for_training=False, force_rebind=True)
    print(list(module._buckets), module.score(data, mx.metric.Perplexity(0)))
    attempt("shared", lambda: mx.mod.BucketingModule(generate, 4).bind(data.provide_data, shared_module=module))
    attempt("workloads", lambda: mx.mod.BucketingModule(generate, 4, work_load_list=[1, 1]).bind(data.provide_data))


def case_buckets_that_do_not_fit():
    for layer in (lambda key: {"name": f"fc{key}", "num_hidden": 1}, lambda key: {"name": "fc", "num_hidden": key}):
        module = mx.mod.BucketingModule(
            lambda key, f=layer: (S.FullyConnected(S.var("data"), **f(key)), ["data"], []), 3
        )
        module.bind([("data", (1, 3))])
        attempt("early", lambda m=module: m.switch_bucket(2, [("data", (1, 3))]))
        module.init_params()
        attempt("misfit", lambda m=module: m.switch_bucket(2, [("data", (1, 3))]))


def case_input_names():
    for make in (
        lambda: mx.mod.Module(network(), data_names=["dat"]),
        lambda: mx.mod.Module(network(), fixed_param_names=["c_weight"]),
        lambda: mx.mod.BucketingModule(lambda key: (network(), ("words",), None), 1),
        lambda: mx.mod.Module(network(), label_names=["label"]),
        lambda: mx.mod.Module(network()).bind([("dat", (1, 3))]),
        lambda: mx.mod.Module(network()).bind([("data", (1, 3))], [("softmax_label", (2,))]),
    ):
        attempt("names", make)
    try:
        mx.mod.Module(network(), data_names=["dat"])
    except ValueError as error:
        message = str(error)
    print(message)


def case_monitor():
    for (module, data), pattern in zip(
        both(), (r"(?!a_backward_output0|softmax_backward_output1)", ".*weight"), strict=True
    ):
        monitor = mx.mon.Monitor(2, pattern=pattern, sort=pattern == ".*weight")
        ready(module, data).install_monitor(monitor)
        for batch in data:
            monitor.tic()
            module.forward_backward(batch)
            print(*(f"{step} {name} {value}" for step, name, value in monitor.toc()), sep="\n")


def case_checkpoints():
    module = mx.mod.Module(network())
    callbacks = [mx.callback.do_checkpoint("plain", 2), mx.callback.module_checkpoint(module, "full", 1, True)]
    module.fit(rows(), num_epoch=2, optimizer_params={"momentum": 0.9}, epoch_end_callback=callbacks)
    print(mx.model.load_checkpoint("plain", 2))
    again = mx.mod.Module.load("full", 2, load_optimizer_states=True)
    again.fit(rows(), begin_epoch=2, num_epoch=3, optimizer_params={"momentum": 0.9})
    again.save_params("again.params")
    module.load_params("again.params")
    params(module)
    data = sentences()

    def same_names(length):  # MXNet saves each bucket under the outer name manager.
        with mx.name.NameManager():
            return language_model(length)

    buckets = mx.mod.BucketingModule(same_names, 4)
    buckets.fit(data, num_epoch=1)
    buckets.save_checkpoint("buckets", 1)
    loaded = mx.mod.BucketingModule.load("buckets", 1, same_names, 4)
    loaded.bind(data.provide_data, data.provide_label)
    print(loaded.score(data, "ce"))


def case_feed_forward():
    model = mx.model.FeedForward(
        network(), num_epoch=3, optimizer="adam", learning_rate=0.1, initializer=mx.init.Xavier()
    )
    model.fit(
        rows(),
        eval_data=rows(),
        batch_end_callback=lambda param: print(param.epoch, param.nbatch, param.eval_metric.get()),
        epoch_end_callback=lambda epoch, symbol, arguments, aux: print(epoch, arguments["b_bias"]),
    )
    print(model.predict(rows()), model.score(rows()), model.predict(ROWS, return_data=True)[1].shape)
    model.save("forward")
    print(mx.model.FeedForward.load("forward", 3).predict(ROWS[:2]))
    created = mx.model.FeedForward.create(
        network(), ROWS, CLASSES, num_epoch=2, numpy_batch_size=4, momentum=0.9, wd=0.1
    )
    print(created.arg_params)
