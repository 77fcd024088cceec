"""What FSDP, DeepSpeed, Megatron and their kind do differently. The scripts make those libraries' calls themselves."""

import sys

import pytest

from support import findings_of


def test_one_update_for_each_parameter_group_is_one_step(record):
    profile = record("""
        optimizer = torch.optim.SGD([{"params": each.parameters()} for each in model[::2]], lr=0.01)
        groups = optimizer.param_groups
        for _ in range(20):
            model.zero_grad()
            F.mse_loss(model(x), y).backward()
            for group in groups:
                optimizer.param_groups = [group]
                optimizer.step()
            optimizer.param_groups = groups""")
    assert profile.ranks[0].steps["count"] == 20


def test_updates_with_no_pass_at_all_are_each_a_step(record):
    profile = record("""
        for weight in model.parameters():
            weight.grad = torch.ones_like(weight)
        for _ in range(20):
            optimizer.step()""")
    assert profile.ranks[0].steps["count"] == 20


def test_a_backward_pass_that_goes_straight_to_the_engine_is_warned_of(record):
    profile = record("""
        for _ in range(8):
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            torch.autograd.Variable._execution_engine.run_backward(
                (loss,), (torch.ones(()),), False, False, (), allow_unreachable=True, accumulate_grad=True
            )
            optimizer.step()""")
    assert any("saw no backward pass" in each for each in profile.warnings)


SHARDED = """
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
        scaler = ShardedGradScaler("cpu", init_scale=1024)
        backward = lambda loss: scaler.scale(loss).backward()"""
DEEPSPEED = """
        from deepspeed.runtime.fp16.loss_scaler import LossScalerBase
        backward = LossScalerBase().backward"""
DEEPSPEEDS_SCALER = """
class LossScalerBase:
    cur_scale = 1024
    def backward(self, loss):
        (loss * self.cur_scale).backward()
"""


@pytest.mark.parametrize("scaler", [SHARDED, DEEPSPEED], ids=["FSDP", "DeepSpeed"])
def test_the_loss_is_read_before_other_scalers_scale_it(record, tmp_path, monkeypatch, scaler):
    (tmp_path / "deepspeed/runtime/fp16").mkdir(parents=True)
    (tmp_path / "deepspeed/runtime/fp16/loss_scaler.py").write_text(DEEPSPEEDS_SCALER)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        profile = record(scaler + """
        for _ in range(4):
            loss = F.mse_loss(model(x), y)
            backward(loss)
            optimizer.zero_grad()
            optimizer.step()""")  # fmt: skip
    finally:
        for name in [name for name in sys.modules if name.startswith("deepspeed")]:
            del sys.modules[name]
    assert profile.ranks[0].health.loss[-1] == [4, pytest.approx(profile.variables["loss"].item())]


@pytest.mark.timing
def test_another_librarys_adamw_is_not_told_to_fuse(record):
    profile = record("""
        class AdamW(torch.optim.Optimizer):
            @torch.no_grad()
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    for _ in range(4):
                        weight.sub_(weight.grad.sign(), alpha=1e-4)
        model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)) for _ in range(30)))
        optimizer = AdamW(model.parameters(), {})
        for _ in range(10):
            update((model(x) - x).square().mean())""")
    (finding,) = findings_of(profile, "slow-optimizer")
    assert "fused" not in finding.fix and "foreach" in finding.fix


def test_a_model_on_a_device_that_is_not_cudas_is_warned_of(record):
    profile = record("""
        model, x = model.to("meta"), x.to("meta")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(6):
            update(model(x).sum())""")
    assert any("of the type 'meta'" in each and "timed on the host" in each for each in profile.warnings)
    assert profile.ranks[0].steps["count"] == 6
    assert all(finding["severity"] == "note" for finding in profile.findings)
