"""Keeps a --timing-only build from being smaller than the trained model will be."""

import re
from dataclasses import replace

from ossicle.compiler.driver import CompiledNetwork
from ossicle.compiler.kernel import Kernel

# A loop that is written for one number format has that in its name, as gru_units_19_q15 does.
_FOR_ONE_FORMAT = re.compile(r"_q\d+(_|$)")


def with_unshared_loops(compiled: CompiledNetwork) -> CompiledNetwork:
    """Stand-in layers of one shape tend to get one format, and so share a loop. Trained ones may not."""
    return replace(compiled, kernels=[_with_own_loops(*each) for each in enumerate(compiled.kernels)])


def _with_own_loops(step: int, kernel: Kernel) -> Kernel:
    names = [function.name for function in kernel.functions if _FOR_ONE_FORMAT.search(function.name)]
    if not names:
        return kernel

    def renamed(text: str) -> str:
        return re.sub(rf"\b({'|'.join(names)})\b", rf"\1_{step}", text)

    functions = [
        replace(each, name=renamed(each.name), source=renamed(each.source)) for each in kernel.functions
    ]
    return replace(kernel, body=renamed(kernel.body), functions=functions)
