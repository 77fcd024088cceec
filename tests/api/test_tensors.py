"""Statistics of tensors, against numpy in extended precision."""

import math

import numpy as np
import pytest
import torch

from hotstep._torch import tensor_stats

DTYPES = tensor_stats.DTYPES


@pytest.fixture(params=["widest", "avx2", "portable", "as on a GPU"])
def measure(request, monkeypatch):
    if request.param in ("avx2", "portable"):
        monkeypatch.setenv("HOTSTEP_SCANNER", request.param)
    elif request.param == "as on a GPU":
        monkeypatch.setattr(tensor_stats, "is_on_gpu", lambda tensor: True)
    torch.manual_seed(0)
    return tensor_stats.measure


def check(stats, tensor):
    every = tensor.detach().to_dense().double().numpy().astype(np.longdouble).ravel()
    finite = every[np.isfinite(every)]
    assert stats[6:] == (every.size, (every == 0).sum(), np.isnan(every).sum(), np.isinf(every).sum())
    if not finite.size:
        assert stats.norm == 0 and all(map(math.isnan, stats[1:6]))
        return
    assert (stats.min, stats.max) == (finite.min(), finite.max())
    expected = (
        np.sqrt(np.square(finite).sum()),
        finite.std(ddof=1) if finite.size > 1 else 0,
        np.abs(finite).mean(),
    )
    assert (stats.norm, stats.std, stats.abs_mean) == pytest.approx(
        tuple(map(float, expected)), rel=1e-9, abs=0
    )
    assert stats.mean == pytest.approx(float(finite.mean()), rel=0, abs=1e-14 * stats.abs_mean)


def check_all(measure, tensors):
    for stats, tensor in zip(measure(tensors), tensors, strict=True):
        check(stats, tensor)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sizes_around_every_boundary(measure, dtype):
    sizes = [0, 1, 3, 7, 8, 9, 17, 4095, 4096, 4097, 65_537, 262_145, 1_100_003]
    check_all(
        measure,
        [torch.randn(size).relu().sub_(0.5).relu().mul_(torch.randn(size)).to(dtype) for size in sizes]
        + [torch.tensor(3.0, dtype=dtype)],
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_value_of_the_narrow_types(measure, dtype):
    every = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int32).to(torch.int16).view(dtype)
    check_all(measure, [every, *every.split(64)])


def test_where_float32_overflows_or_cancels(measure):
    noise = torch.randn(100_000)
    assert not torch.full((1000,), 3e38).sum().isfinite()
    check_all(
        measure,
        [
            torch.full((1000,), 3e38),
            noise * 1e30,
            noise * 1e-30,
            noise + 1e6,
            torch.tensor([1e8, 1, -1e8] * 3000),
            torch.full((9000,), 0.1),
            (noise * 1e4).half(),
        ],
    )


def test_where_float64_would():
    noise = torch.randn(10_000, dtype=torch.float64)
    check_all(tensor_stats.measure, [noise * 1e200, noise * 1e-200])


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_that_are_not_finite(measure, dtype):
    tensor = torch.randn(20_000).to(dtype)
    tensor[[0, 5000, 19_999]], tensor[7], tensor[9000] = torch.nan, torch.inf, -torch.inf
    check_all(measure, [tensor, tensor[1:4000], torch.full((50,), torch.nan, dtype=dtype)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_strides(measure, dtype):
    block = torch.randn(12, 30, 40, 50).to(dtype)
    views = [block.permute(2, 0, 3, 1), block[::2, 1:, ::3, 5:], block[..., 7], block[3, 4, 5].expand(300, 2, 50), block[0, 0, 0, 0].expand(9000),
             block.flatten().unfold(0, 10, 3), block[:, :, :30].diagonal(0, 1, 2), block.contiguous(memory_format=torch.channels_last), block[:, :0], block._neg_view()]  # fmt: skip
    for stats, view in zip(measure(views), views, strict=True):
        check(stats, view.resolve_neg())


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_and_mixed(measure):
    table = torch.nn.Embedding(1000, 8, sparse=True)
    table(torch.tensor([3, 3, 3, 900])).square().sum().backward()
    assert not table.weight.grad.is_coalesced()
    check_all(
        measure,
        [
            table.weight.grad,
            torch.rand(9, 9).triu().to_sparse_csr(),
            torch.zeros(5, 5).to_sparse(),
            torch.randn(5).half(),
            table.weight,
            torch.arange(9),
        ],
    )


@pytest.mark.parametrize("size_bytes", [0, 4, 47])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.t(), lambda x: x[2, 3], lambda x: x[:, 3].expand(2, 3)]
)
def test_a_tensor_whose_storage_was_shrunk_is_refused(size_bytes, view):
    tensor = view(torch.ones(3, 4))
    assert tensor_stats.is_readable(tensor)
    tensor.untyped_storage().resize_(size_bytes)
    assert not tensor_stats.is_readable(tensor)
    with pytest.raises(ValueError, match="larger than its storage"):
        tensor_stats.measure([tensor])


def test_threads_do_not_change_the_answer():
    tensor, before = torch.randn(3_000_000), torch.get_num_threads()
    answers = set()
    for threads in (1, 2, 5, before):
        torch.set_num_threads(threads)
        answers.add(*tensor_stats.measure([tensor]))
    assert len(answers) == 1


def test_the_gpus_path_reads_once_and_batches(monkeypatch):
    monkeypatch.setattr(tensor_stats, "is_on_gpu", lambda tensor: True)
    reads, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: reads.append(1) or to_host(self))
    tensors = [torch.randn(100) for _ in range(200)]
    with torch.profiler.profile() as profile:
        tensor_stats.measure(tensors)
    counts = {row.key: row.count for row in profile.key_averages()}
    assert reads == [1] and "aten::item" not in counts and counts["aten::amax"] == 1
