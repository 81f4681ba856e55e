"""The Triton kernel without a GPU: interpreted for its values, and built for real GPUs."""

import inspect

import pytest

from tests.running import python

triton = pytest.importorskip("triton")

INTERPRETED = """
import math, torch
from seqdraw.losses.wswr.exact import gpu, portable
from tests.losses.test_exact import CASES, assert_within, check_reference, two_level_cases
check_reference(gpu.loss_and_gradient, CASES[{part}::2])
logits, *truth = (tensor[{part}::8] for tensor in two_level_cases(1100, 5))
assert_within(*gpu.loss_and_gradient(logits, torch.zeros(len(logits), dtype=torch.long), 5), *truth)
odd = torch.tensor([[0, 1, -math.inf, 2, 3], [0, math.nan, 1, 2, 3], [0, 1] + [-math.inf] * 3])
arguments = odd, torch.zeros(3, dtype=torch.long), 3
torch.testing.assert_close(gpu.loss_and_gradient(*arguments), portable.loss_and_gradient(*arguments), equal_nan=True)
"""


@pytest.mark.parametrize("part", [0, 1])
def test_interpreted_kernel_matches_the_reference_values(part):
    python(INTERPRETED.format(part=part), TRITON_INTERPRET="1")


@pytest.mark.parametrize(("capability", "k"), [(70, 5), (80, 5), (90, 5), (80, 50)])
def test_builds_for_real_gpus(capability, k, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from seqdraw.losses.wswr.exact import gpu, quadrature

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    sizes = gpu.tile_sizes(k, quadrature.heavy_count(k, 100), 100)
    signature = dict.fromkeys(inspect.signature(gpu.integrate_row.fn).parameters, "*fp32") | {"table": "*fp64"}
    signature |= dict.fromkeys(("classes", "count", "k", "nodes"), "i32") | dict.fromkeys(sizes, "constexpr")
    built = triton.compile(ASTSource(gpu.integrate_row, signature, sizes), target=GPUTarget("cuda", capability, 32))
    assert built.asm["cubin"].startswith(b"\x7fELF")
    assert f"sm_{capability}" in built.asm["ptx"]
