"""Losses, gradients and weights that are read from the GPU without waiting."""

import pytest

from gpu_jobs import run

pytestmark = pytest.mark.preloaded


def test_losses_and_norms_are_the_scripts_own():
    done = run("""
        device_tools.compute_values()
        model, optimizer, batch = small_job()
        losses = [update(model, optimizer, batch) for _ in range(16)]
        print(losses[0].item(), losses[-1].item(), nn.utils.clip_grad_norm_(model.parameters(), 1e9).item())""")  # fmt: skip
    first, last, norm = map(float, done.stdout.split())
    health = done.rank["health"]
    assert [health["loss"][0][1], health["loss"][-1][1]] == pytest.approx([first, last], rel=1e-4)
    assert health["gradient_norm"][-1][1] == pytest.approx(norm, rel=1e-4) and last < first


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_the_scaler_skips_is_a_step_and_no_fault(fused):
    done = run(f"""
        device_tools.compute_values()
        model, _, batch = small_job()
        optimizer, scaler = torch.optim.AdamW(model.parameters(), fused={fused}), torch.amp.GradScaler(init_scale=1024)
        model[2].bias.register_hook(lambda gradient: gradient * torch.inf if step in (8, 16) else gradient)
        for step in range(1, 21):
            optimizer.zero_grad()
            with torch.autocast("cuda"):
                loss = model(batch).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        print(scaler.get_scale(), loss.item())""", "--no-window")  # fmt: skip
    scale, loss = map(float, done.stdout.split())
    health = done.rank["health"]
    assert (
        scale == 256
        and done.rank["steps"]["count"] == 20
        and health["loss"][-1][1] == pytest.approx(loss, rel=1e-3)
    )
    assert max(norm for _, norm in health["gradient_norm"]) < 2 and done.report["findings"] == []


def test_the_step_of_the_first_nan_is_named():
    done = run("""
        device_tools.compute_values()
        model, optimizer, batch = small_job()
        for step in range(1, 21):
            update(model, optimizer, batch * torch.nan if step == 13 else batch)""", "--no-window")  # fmt: skip
    assert "at step 13" in done.warned["nonfinite-gradient"]["message"]


@pytest.mark.parametrize("clears", [False, True])
def test_gradients_that_are_zeroed_in_place_count_as_cleared(clears):
    done = run(f"""
        device_tools.compute_values()
        model, optimizer, batch = small_job()
        for _ in range(12):
            model(batch).square().mean().backward()
            optimizer.step()
            if {clears}:
                optimizer.zero_grad(set_to_none=False)""", "--no-window")  # fmt: skip
    assert ("missing-zero-grad" in done.warned) != clears


@pytest.mark.parametrize("copies_back", [False, True])
def test_weights_with_master_copies_are_in_no_optimizer_only_if_they_stand_still(copies_back):
    done = run(f"""
        device_tools.compute_values()
        model, _, batch = small_job()
        temperature = nn.Parameter(torch.ones((), device="cuda"))
        masters = [nn.Parameter(each.detach().clone()) for each in model.parameters()]
        optimizer = torch.optim.SGD([temperature, *masters], lr=0.1)
        for _ in range(20):
            model.zero_grad(), optimizer.zero_grad()
            (model(batch) * temperature).square().mean().backward()
            for master, weight in zip(masters, model.parameters()):
                master.grad = weight.grad
            optimizer.step()
            for master, weight in zip(masters, model.parameters()):
                if {copies_back}:
                    weight.data.copy_(master)""")  # fmt: skip
    assert ("unused-parameters" in done.warned) != copies_back


def test_the_gathered_weights_of_fsdp_are_not_taken_for_ones_in_no_optimizer():
    done = run("""
        from torch.distributed.fsdp import fully_shard
        torch.cuda.set_device(0)
        torch.distributed.init_process_group("nccl", init_method="file://" + os.path.abspath("store"), rank=0, world_size=1)
        model, _, batch = small_job()
        fully_shard(model)
        temperature = nn.Parameter(torch.ones((), device="cuda"))
        optimizer = torch.optim.SGD([temperature, *model.parameters()], lr=0.1, foreach=False)
        for _ in range(16):
            optimizer.zero_grad()
            (model(batch) * temperature).square().mean().backward()
            optimizer.step()
        torch.distributed.destroy_process_group()""", "--no-window")  # fmt: skip
    assert done.rank["steps"]["count"] == 16 and "unused-parameters" not in done.warned
