"""The rules that need `hotstep run`."""

import pytest

from jobs import USE_CARD_0, training, write
from support import ROOT, hotstep, report

pytestmark = pytest.mark.usefixtures("inside")


def warned(folder="run"):
    return {each["rule"]: each for each in report(folder)["findings"] if each["severity"] != "note"}


@pytest.mark.timing
def test_a_script_with_several_faults_gets_them_all(nvml):
    source = (ROOT / "examples" / "lstm_slow.py").read_text()
    leak = "        SEEN.append(states.detach())"
    source = source.replace("        return self.head(", f"{leak}\n        return self.head(").replace(
        "\nFRAMES,", "\nSEEN = []\nFRAMES,"
    )
    env = nvml() | {"OMP_NUM_THREADS": "1"}
    hotstep("run", "-o", "run", write(source), "--epochs", 1, env=env)
    found = warned()
    assert set(found) == {"data-loading", "tiny-batch", "missing-no-grad", "memory-growth", "gpu-unused"}
    assert (
        found["memory-growth"]["source"] == leak.strip()
        and found["gpu-unused"]["source"] == "model = Classifier()"
    )


@pytest.mark.timing
def test_a_hot_gpu_and_a_hidden_one(nvml):
    script = training(USE_CARD_0 + "for _ in range(100): step(), time.sleep(0.01)")
    env = nvml() | {"CUDA_VISIBLE_DEVICES": ""}
    assert (
        "1 finding was ignored"
        in hotstep("run", "-o", "run", "--ignore", "throttled", script, env=env).stderr
    )
    assert set(warned()) - {"hotspot"} == {"throttled"}  # The script's sleep may be one.
    assert "software-thermal" in warned()["throttled"]["detail"]


@pytest.mark.preloaded
def test_a_model_that_only_a_trainer_holds_is_searched_for_leaks():
    script = write("""
        import lightning, torch
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.losses = torch.nn.Linear(8, 1), []
            def training_step(self, x):
                self.losses.append(self.layer(x).square().mean())
                return self.losses[-1]
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.01)
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
        trainer.fit(Task(), torch.utils.data.DataLoader(torch.randn(1280, 8), 32))""")
    hotstep("run", "-o", "run", script)
    assert warned()["graph-retained"]["source"].startswith("self.losses.append")


def test_a_refused_allocation_is_traced_to_its_line():
    script = training("for _ in range(8): step()\ntable = torch.empty(1 << 50, dtype=torch.uint8)")
    hotstep("run", "-o", "run", script, status=1)
    (finding,) = warned().values()
    assert (finding["rule"], finding["severity"]) == ("memory-pressure", "error")
    assert finding["source"].startswith("table = ") and str(1 << 50) in finding["detail"]
