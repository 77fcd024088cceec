"""Computes statistics of tensors.

The engine reads tensors in main memory directly. Tensors on a GPU are cut into rows of equal length, torch's
operators reduce each row to its moments, and one copy brings all the moments back for the engine to merge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .. import _engine

DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)  # In the order of hs_dtype.
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_ROW_LENGTH = 4096
_MAX_BATCH_ROWS = 1024


class Stats(NamedTuple):
    """The first six fields are over the finite values only; the rest are counts. See tensor/stats.h."""

    norm: float
    mean: float
    std: float
    min: float
    max: float
    abs_mean: float
    values: int
    zeros: int
    nans: int
    infinities: int

    @property
    def is_finite(self) -> bool:
        return not (self.nans or self.infinities)


def stored_values(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """A dense tensor of one of DTYPES with the stored values, and how many zeros a sparse layout left out.

    A sharded tensor gives its local shard, and a complex one its magnitudes.
    """
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor.dequantize()
    zeros = 0
    if tensor.layout is not torch.strided:
        whole = tensor.detach()
        if whole.is_mkldnn:
            tensor = whole.to_dense()
        elif whole.is_sparse:
            tensor = whole.coalesce().values()
        else:
            tensor = whole.values()
        zeros = whole.numel() - tensor.numel()
    if tensor.dtype not in _DTYPE_NUMBERS:
        tensor = tensor.detach().abs() if tensor.is_complex() else tensor.detach().double()
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    return tensor, zeros


def measure(tensors: Sequence[torch.Tensor]) -> list[Stats]:
    """The statistics of each tensor. Waits for the GPU once if any tensor is on one."""
    stored = [stored_values(tensor) for tensor in tensors]
    on_gpus = [is_on_gpu(values) for values, _ in stored]
    by_torch = iter(
        _measure_with_torch([each for each, on_gpu in zip(stored, on_gpus, strict=True) if on_gpu])
    )
    by_engine = iter(
        _measure_with_engine([each for each, on_gpu in zip(stored, on_gpus, strict=True) if not on_gpu])
    )
    return [Stats(*next(by_torch if on_gpu else by_engine)) for on_gpu in on_gpus]


def _fits_storage(tensor: torch.Tensor) -> bool:
    """A script or a sharding wrapper may shrink a storage, and leave its tensors' shapes as they are."""
    if tensor.is_nested or not (size_bytes := tensor.untyped_storage().nbytes()):
        return False
    last = tensor.storage_offset() + tensor.numel() - 1
    if not tensor.is_contiguous():
        last = tensor.storage_offset() + sum(
            (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
    return bool((last + 1) * tensor.element_size() <= size_bytes)


def is_readable(tensor: torch.Tensor) -> bool:
    """Whether measure() can read the tensor, and runs no code but torch's for that."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return type(tensor).__name__ == "DTensor" and is_readable(tensor.to_local())
    return tensor.layout is not torch.strided or _fits_storage(tensor)


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cuda)


def _measure_with_engine(stored: list[tuple[torch.Tensor, int]]) -> list[Any]:
    # This list keeps the copies alive while the engine reads their addresses.
    on_cpu = [(values if values.is_cpu else values.cpu(), zeros) for values, zeros in stored]
    if not all(_fits_storage(each) or not each.numel() for each, _ in on_cpu):
        raise ValueError("cannot measure a tensor that is larger than its storage")
    views = [
        (each.data_ptr(), _DTYPE_NUMBERS[each.dtype], each.shape, each.stride(), zeros)
        for each, zeros in on_cpu
    ]
    return _engine.measure(views, torch.get_num_threads())


def _row_count(tensor: torch.Tensor) -> int:
    return int(-(-tensor.numel() // _ROW_LENGTH))


def _batches_of_rows(tensors: list[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Packs the tensors into matrices, so that one operator serves many. NaN pads each tensor's last row."""
    parts: list[torch.Tensor] = []
    rows, padding = 0, None
    for tensor in tensors:
        if not tensor.numel():
            continue
        for piece in tensor.detach().reshape(-1).split(_ROW_LENGTH * _MAX_BATCH_ROWS):
            fits_batch = padding is not None and (padding.device, padding.dtype) == (
                piece.device,
                piece.dtype,
            )
            if parts and (not fits_batch or rows + _row_count(piece) > _MAX_BATCH_ROWS):
                yield torch.cat(parts).view(rows, _ROW_LENGTH)
                parts, rows = [], 0
            if padding is None or not fits_batch:
                padding = piece.new_full((_ROW_LENGTH,), torch.nan)
            parts += piece, padding[: -piece.numel() % _ROW_LENGTH]
            rows += _row_count(piece)
    if parts:
        yield torch.cat(parts).view(rows, _ROW_LENGTH)


def _moments_of_rows(rows: torch.Tensor) -> torch.Tensor:
    """One row of float64 moments for each of `rows`, in the order of the columns that _engine.merge takes."""
    finite, inf = rows.isfinite(), torch.inf
    values = rows.where(finite, 0).double()
    count, total = finite.sum(1), values.sum(1)
    mean = total / count.clamp(min=1)
    squared_deviations = (values - mean[:, None]).mul_(finite).square_().sum(1)
    extremes = rows.where(finite, inf).amin(1), rows.where(finite, -inf).amax(1)
    sums = total, values.abs().sum(1), values.square().sum(1), squared_deviations
    counts = count, (rows == 0).sum(1), rows.isinf().sum(1)
    return torch.stack([column.double() for column in (*counts, *extremes, *sums)], 1)


def _measure_with_torch(stored: list[tuple[torch.Tensor, int]]) -> Iterator[Any]:
    tables = [_moments_of_rows(rows) for rows in _batches_of_rows([values for values, _ in stored])]
    table = torch.cat([each.to(tables[0].device) for each in tables]).cpu() if tables else torch.empty(0)
    first = 0
    for values, zeros in stored:
        yield _engine.merge(table[first:].data_ptr(), _row_count(values), values.numel(), zeros)
        first += _row_count(values)
