"""The matrix products inside fused operators, as scheduled assembly."""

import math

from ossicle.compiler.backends.tuned.products import plan_product
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.operators.projection import Batch, Product


def tuned_product(batch: Batch) -> Product:
    product = plan_product(
        f"{batch.label}_words",
        batch.projection.weight,
        positions=batch.count,
        input_stride=batch.stride,
        calls=math.ceil(batch.calls),
        bias=batch.projection.bias,
        multiplier=batch.projection.multiplier,
    )
    needs = Kernel(constants=[product.words], functions=product.functions, includes=list(product.includes))
    return Product(product.name, [product.words.name], needs)
