"""Prints surface.txt. Run it on real MXNet."""

import dis
import inspect
import sys

import mxnet

MODULES = [
    "attribute",
    "base",
    "callback",
    "context",
    "executor",
    "initializer",
    "io",
    "io.io",
    "lr_scheduler",
    "metric",
    "model",
    "module",
    "module.base_module",
    "module.bucketing_module",
    "module.executor_group",
    "module.module",
    "monitor",
    "name",
    "ndarray",
    "ndarray.ndarray",
    "ndarray.op",
    "ndarray.random",
    "optimizer",
    "optimizer.optimizer",
    "random",
    "rnn",
    "rnn.io",
    "rnn.rnn",
    "rnn.rnn_cell",
    "symbol",
    "symbol.op",
    "symbol.random",
    "symbol.symbol",
    "test_utils",
]


def attributes(cls):
    """Those that the class itself adds, in its body or to its instances."""
    methods = filter(inspect.isfunction, vars(cls).values())
    steps = [step for method in methods for step in dis.get_instructions(method)]
    assigned = [step.argval for step in steps if step.opname == "STORE_ATTR"]
    return {*vars(cls), *assigned}


found = {}
for module in [mxnet, *(sys.modules[f"mxnet.{name}"] for name in MODULES)]:
    found[module.__name__] = dir(module)
    for value in vars(module).values():
        if inspect.isclass(value) and value.__module__ == module.__name__ and not value.__name__.startswith("_"):
            found[f"{value.__module__}.{value.__name__}"] = attributes(value)
for owner, names in sorted(found.items()):
    print(owner, *sorted(name for name in names if not name.startswith("__")))
