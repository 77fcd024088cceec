"""The toolkit's classes that run no training steps: the analyzers, the system probes, logging and charts."""

import json
import logging
import math
import re
import subprocess
import sys

import psutil
import pytest
import torch
from torch import nn

import hotstep
import jobs
from support import ROOT, environment


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)


def gpt2():
    import transformers

    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=1))


@pytest.mark.parametrize(
    ("make", "family", "shape"),
    [
        (encoder, "Transformer", (1, 16, 16)),
        (gpt2, "Transformer", (1, 16)),
        (lambda: nn.LSTM(4, 8), "RNN", (1, 16, 4)),
        (
            lambda: nn.Sequential(
                nn.Conv2d(1, 2, 3),
                nn.Flatten(),
                nn.Linear(2 * 26 * 26, 99),
                nn.Linear(99, 9),
                nn.Linear(9, 2),
            ),
            "CNN",
            (1, 1, 28, 28),
        ),
        (lambda: nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8)), "MLP", (1, 4)),
        (nn.ReLU, "Unknown", None),
    ],
)
def test_architecture_type_and_input_shape(make, family, shape):
    analysis = hotstep.ArchitectureAnalyzer(make()).analyze()
    assert (analysis["primary_architecture_type"], analysis["estimated_input_shape"]) == (family, shape)
    assert (analysis["activation_bytes_per_sample"] is None) == (shape is None) and json.dumps(analysis)


def test_shape_guessing_is_not_recorded_as_steps():
    with hotstep.profile() as profile:
        assert hotstep.ArchitectureAnalyzer(nn.Linear(4, 4)).analyze()["activation_bytes_per_sample"] == 32
    assert (profile.ranks[0].steps, profile.findings) == (None, [])


def test_tied_and_frozen_weights_and_activations():
    model = nn.Sequential(nn.Linear(100, 100), nn.Tanh(), nn.Linear(100, 100))
    model[2].weight = model[0].weight
    model[2].bias.requires_grad_(False)
    analysis = hotstep.ArchitectureAnalyzer(model).analyze()
    assert [analysis[f"{kind}_parameters"] for kind in ("total", "trainable", "non_trainable")] == [
        10_200,
        10_100,
        100,
    ]
    assert (
        analysis["layer_types_summary"] == {"Linear": 2, "Tanh": 1}
        and analysis["activation_bytes_per_sample"] == 3 * 400
    )


@pytest.mark.sanitized
def test_gradients_agree_with_torch():
    model = encoder()
    assert "backward()" in hotstep.GradientAnalyzer(model).summary()["error"]
    assert "no parameters" in hotstep.GradientAnalyzer(nn.ReLU()).summary()["error"]
    model(torch.randn(4, 5, 16))[..., 0].sum().backward()
    analyzer = hotstep.GradientAnalyzer(model)
    for order in (2, 1, 3, math.inf):
        for (name, weight), (key, got) in zip(
            model.named_parameters(), analyzer.analyze_gradients(order).items(), strict=True
        ):
            g, norm = weight.grad.double(), weight.double().flatten().norm(order).item()
            expected = [
                each.item()
                for each in (g.flatten().norm(order), g.mean(), g.std(), g.min(), g.max(), g.abs().mean())
            ]
            assert key == name and [
                got[each] for each in ("norm", "mean", "std", "min", "max", "abs_mean")
            ] == pytest.approx(expected)
            assert got["grad_param_norm_ratio"] == (pytest.approx(expected[0] / norm) if norm else None)
    summary = analyzer.summary()
    assert summary["global_grad_norm_L2"] == pytest.approx(
        nn.utils.clip_grad_norm_(model.parameters(), math.inf).item()
    )
    assert (
        summary["layer_with_max_grad_norm"]
        == max(model.named_parameters(), key=lambda each: each[1].grad.norm())[0]
    )
    model.layers[0].linear1.bias.grad[0], model.layers[1].linear1.bias.grad[0] = torch.nan, torch.inf
    nonfinite = analyzer.summary()
    assert (nonfinite["num_params_nan_grad"], nonfinite["num_params_inf_grad"]) == (1, 1)
    assert (
        math.isnan(nonfinite["global_grad_norm_L2"])
        and nonfinite["max_grad_norm"] == summary["max_grad_norm"]
    )


@pytest.mark.sanitized
def test_system_values_agree_with_psutil():
    summary, now = hotstep.SystemConfig().get_summary(), hotstep.SystemDiagnostics().diagnostics()
    memory, disk = psutil.virtual_memory(), psutil.disk_usage("/")
    assert (summary["cpu_cores"], summary["total_memory_gb"]) == (
        psutil.cpu_count(),
        round(memory.total / 2**30, 2),
    )
    assert (now["memory_usage_percent"], now["disk_usage_percent"]) == pytest.approx(
        (memory.percent, disk.percent), abs=3
    )
    assert (
        now["boot_timestamp"] == pytest.approx(psutil.boot_time(), abs=2)
        and now["net_errin"] == psutil.net_io_counters().errin
    )
    assert len(now["cpu_usage_per_core_percent"]) == psutil.cpu_count()


def python(source, **options):
    return subprocess.check_output([sys.executable, "-c", source], text=True, **options)


def test_the_gpu_monitor_does_not_import_torch(nvml):
    source = "import hotstep, json, sys; m = hotstep.GPUMonitor(); print(json.dumps([m.get_gpu_status(), m.get_status_summary(), 'torch' in sys.modules]))"
    (busy, bare), summary, imported = json.loads(python(source, env=environment(**nvml())))
    assert [
        busy[key] for key in ("load", "memory_free_mb", "memory_utilization_percent", "driver_version")
    ] == [87, 100, pytest.approx(99.88, abs=0.01), "580.65.06"]
    assert (bare["load"], summary["count"], summary["avg_load_percent"], imported) == (None, 2, 87, False)


def test_a_star_import_needs_no_torch():
    assert (
        python("import sys; sys.modules['torch'] = None\nfrom hotstep import *\nprint(load.__name__)")
        == "load\n"
    )
    assert all(getattr(hotstep, name) for name in hotstep.__all__) and "check" in hotstep.__all__


def test_batch_advice_respects_the_cgroup_limit(control_group):
    enter = control_group("memory", {"memory.limit_in_bytes": 1 << 30}, {"memory.max": 1 << 30})
    source = """import hotstep, torch
model = torch.nn.Sequential(torch.nn.Linear(4, 1 << 18), torch.nn.Tanh(), torch.nn.Linear(1 << 18, 1))
print(hotstep.TrainingAnalyzer(2048, 0.001, 10, None, hotstep.ArchitectureAnalyzer(model).analyze()).auto_adjust()["batch_size"])"""
    assert int(python(source, preexec_fn=enter)) in (256, 512)  # Activations take 1 MiB per sample.


@pytest.mark.sanitized
def test_hyperparameters():
    reasonable = hotstep.TrainingAnalyzer(32, 0.001, 20)
    assert (
        reasonable.auto_adjust() == {"batch_size": 32, "learning_rate": 0.001, "epochs": 20}
        and "not measured" in reasonable.check_hyperparameters()[0]
    )
    extreme = hotstep.TrainingAnalyzer(1, 5.0, 5000)
    assert extreme.auto_adjust() == {"batch_size": 32, "learning_rate": 0.001, "epochs": 100}
    assert all("rule of thumb" in remark for remark in extreme.check_hyperparameters())
    with pytest.raises(ValueError, match="batch_size"):
        hotstep.TrainingAnalyzer(0, 0.1, 1)
    model = {
        "total_parameters": 10**8,
        "activation_bytes_per_sample": 10**8,
        "primary_architecture_type": "Transformer",
    }
    answer = hotstep.UltraOptimizer(
        {"data_size": 64_000}, model, {"gpu_info": [{"memory_total_mb": 4096}]}
    ).compute_heuristic_hyperparams()
    assert answer["hyperparameters"] == {
        "batch_size": 16,
        "learning_rate": 1e-4,
        "epochs": 5,
        "optimizer_name": "AdamW",
        "scheduler_name": "CosineAnnealingLR",
    }
    assert "the most that fits" in answer["reasoning"]["batch_size"]
    assert hotstep.OptimizerHelper.suggest_optimizer(model_size_params=10**9).split()[0] == "AdamW"


def test_the_logger_rotates_and_prints_each_line_once(tmp_path, capsys):
    for _ in range(2):
        logger = hotstep.TrainLogger(
            tmp_path / "new" / "a.log", max_bytes=100, backup_count=1, logger_name="rotating"
        )
    for number in range(9):
        logger.log_error(f"line {number} is 100%s")
    logger.log_debug("below the level")
    assert len(
        capsys.readouterr().out.splitlines()
    ) == 9 and hotstep.get_trainsense_logger() is logging.getLogger("rotating")
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["a.log", "a.log.1"]


def test_the_chart_accepts_both_orders_of_arguments(tmp_path):
    results = {"percent_time_forward": 60, "percent_time_backward": 40}
    assert hotstep.plot_training_step_breakdown(results, tmp_path / "a.png", False)
    assert hotstep.plot_training_step_breakdown(results, "Costs in $\\oops$", tmp_path / "b.png", False)
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("a.png", "b.png"))
    with pytest.warns(RuntimeWarning, match="the loader is empty"):
        assert not hotstep.plot_training_step_breakdown({"error": "the loader is empty"})


@pytest.mark.preloaded
def test_the_documented_examples_run_and_cover_every_class(tmp_path):
    page = (ROOT / "docs" / "toolkit.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "examples.py").write_text(script)
    done = subprocess.run([jobs.python(), "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (
        (done.returncode, done.stderr) == (0, "")
        and "could not" not in done.stdout
        and (tmp_path / "step.png").exists()
    )
    classes = {name for name in hotstep.__all__ if name[0].isupper()} - {
        "Profile",
        "ProfileResult",
        "MemorySnapshot",
    }
    assert [name for name in classes if f"hotstep.{name}" not in script] == []
