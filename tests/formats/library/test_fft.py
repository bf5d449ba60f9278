"""The front ends' FFT against NumPy's."""

import numpy as np
import pytest

from ossicle.compiler.emitter import array_text
from ossicle.compiler.host import build_shared_library
from ossicle.compiler.kernel import c_type
from ossicle.formats.library.tables import fft_tables
from ossicle.support.paths import FIRMWARE

PROGRAM = """
#include <stdint.h>
#define FFT_SIZE {size}
static const {type} sines[] = {{ {sines} }};
extern const uint16_t log2_corrections[], exp2_corrections[], root_corrections[];
#include "ossicle_fft.h"
void whole(phasor *values) {{ transform(values, FFT_SIZE); }}
void half(phasor *values) {{ transform_half(values); }}
"""


@pytest.mark.parametrize("size", [64, 128, 256, 512, 1024, 2048, 36, 320, 400, 448, 960])
def test_each_size_and_its_half(size):
    tables = fft_tables(size, paired=True)
    source = PROGRAM.format(size=size, type=c_type(tables["sines"].dtype), sines=array_text(tables["sines"]))
    headers = {
        path.name: path.read_text()
        for part in ("signal", "include")
        for path in (FIRMWARE / part).glob("*.h")
    }
    library = build_shared_library(headers | {"fft.c": source})
    for name, count in (("whole", size), ("half", size // 2)):
        values = np.random.default_rng(count).standard_normal(2 * count, np.float32).view(np.complex64)
        expected = np.fft.fft(values.astype(np.complex128))
        library[name](values.ctypes)
        np.testing.assert_allclose(values[tables[f"{name}_order"]], expected, atol=2e-6 * np.sqrt(count))
