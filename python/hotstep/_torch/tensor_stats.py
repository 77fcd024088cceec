"""The statistics of tensors: by the engine in main memory, and by torch's operators and one read on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .. import _engine

DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)  # In the order of hs_dtype.
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_ROW = 4096
_ROWS_AT_ONCE = 1024


class Stats(NamedTuple):
    """All but the counts are of the finite values. See tensor/stats.h."""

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
    """A plain tensor of real values, and how many zeros it leaves out. Of a sharded one, the local shard."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor.dequantize()
    zeros = 0
    if tensor.layout is not torch.strided:
        whole = tensor.detach()
        tensor = (
            whole.to_dense() if whole.is_mkldnn else (whole.coalesce() if whole.is_sparse else whole).values()
        )
        zeros = whole.numel() - tensor.numel()
    if tensor.dtype not in _DTYPE_NUMBERS:
        tensor = tensor.detach().abs() if tensor.is_complex() else tensor.detach().double()
    return tensor.resolve_neg() if tensor.is_neg() else tensor, zeros


def measure(tensors: Sequence[torch.Tensor]) -> list[Stats]:
    stored = [stored_values(tensor) for tensor in tensors]
    on_gpus = [is_on_gpu(values) for values, _ in stored]
    by_torch = iter(_by_torch([each for each, on_gpu in zip(stored, on_gpus, strict=True) if on_gpu]))
    by_engine = iter(_by_engine([each for each, on_gpu in zip(stored, on_gpus, strict=True) if not on_gpu]))
    return [Stats(*next(by_torch if on_gpu else by_engine)) for on_gpu in on_gpus]


def is_readable(tensor: torch.Tensor) -> bool:
    """A sharding wrapper may have taken the memory of a tensor and left its shape."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return type(tensor).__name__ == "DTensor"
    return tensor.layout is not torch.strided or bool(tensor.untyped_storage().nbytes())


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cuda)


def _by_engine(stored: list[tuple[torch.Tensor, int]]) -> list[Any]:
    alive = [(values if values.is_cpu else values.cpu(), zeros) for values, zeros in stored]
    views = [
        (each.data_ptr(), _DTYPE_NUMBERS[each.dtype], each.shape, each.stride(), zeros)
        for each, zeros in alive
    ]
    return _engine.measure(views, torch.get_num_threads())


def _row_count(tensor: torch.Tensor) -> int:
    return int(-(-tensor.numel() // _ROW))


def _batches_of_rows(tensors: list[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Rows of one length, so that one operator serves many tensors. NaN fills each tensor's last row."""
    parts: list[torch.Tensor] = []
    rows, padding = 0, None
    for tensor in tensors:
        for piece in tensor.detach().reshape(-1).split(_ROW * _ROWS_AT_ONCE) if tensor.numel() else ():
            is_alike = padding is not None and (padding.device, padding.dtype) == (piece.device, piece.dtype)
            if parts and (not is_alike or rows + _row_count(piece) > _ROWS_AT_ONCE):
                yield torch.cat(parts).view(rows, _ROW)
                parts, rows = [], 0
            if padding is None or not is_alike:
                padding = piece.new_full((_ROW,), torch.nan)
            parts += piece, padding[: -piece.numel() % _ROW]
            rows += _row_count(piece)
    if parts:
        yield torch.cat(parts).view(rows, _ROW)


def _moments_of_rows(rows: torch.Tensor) -> torch.Tensor:
    """In the columns that _engine.merge takes."""
    finite, inf = rows.isfinite(), torch.inf
    values = rows.where(finite, 0).double()
    count, total = finite.sum(1), values.sum(1)
    scatter = (values - (total / count.clamp(min=1))[:, None]).mul_(finite).square_().sum(1)
    extremes = rows.where(finite, inf).amin(1), rows.where(finite, -inf).amax(1)
    sums = total, values.abs().sum(1), values.square().sum(1), scatter
    return torch.stack(
        [each.double() for each in (count, (rows == 0).sum(1), rows.isinf().sum(1), *extremes, *sums)], 1
    )


def _by_torch(stored: list[tuple[torch.Tensor, int]]) -> Iterator[Any]:
    tables = [_moments_of_rows(rows) for rows in _batches_of_rows([values for values, _ in stored])]
    table = torch.cat([each.to(tables[0].device) for each in tables]).cpu() if tables else torch.empty(0)
    first = 0
    for values, zeros in stored:
        yield _engine.merge(table[first:].data_ptr(), _row_count(values), values.numel(), zeros)
        first += _row_count(values)
