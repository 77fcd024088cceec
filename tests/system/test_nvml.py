"""NVML, through the simulated one, which NVIDIA's own Python bindings read too."""

import json
import subprocess
import sys

import pytest

from jobs import USE_CARD_0, training
from support import environment, hotstep, report

pytestmark = pytest.mark.usefixtures("inside")
NO_PYTHON = {"PYTHONHOME": "/nowhere"}  # Saves the seconds that torch takes to load.
BY_NVIDIA = """
import json, sys, pynvml as n
n.nvmlInit()
gpu, old = n.nvmlDeviceGetHandleByIndex(0), sys.argv[1] == "old"
memory = n.nvmlDeviceGetMemoryInfo(gpu, None if old else n.nvmlMemory_v2)
reasons = (n.nvmlDeviceGetCurrentClocksThrottleReasons if old else n.nvmlDeviceGetCurrentClocksEventReasons)(gpu)
names = {n.nvmlClocksEventReasonSwPowerCap: "power-cap", n.nvmlClocksEventReasonSwThermalSlowdown: "software-thermal",
         n.nvmlClocksThrottleReasonHwThermalSlowdown: "hardware-thermal"}
answer = {
    "index": 0, "name": n.nvmlDeviceGetName(gpu), "uuid": n.nvmlDeviceGetUUID(gpu), "load": n.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
    "serial": n.nvmlDeviceGetSerial(gpu), "display_mode": n.nvmlDeviceGetDisplayMode(gpu), "display_active": n.nvmlDeviceGetDisplayActive(gpu),
    "total_bytes": memory.total, "used_bytes": memory.used,
    "celsius": (n.nvmlDeviceGetTemperature if old else n.nvmlDeviceGetTemperatureV)(gpu, n.NVML_TEMPERATURE_GPU),
    "watts": n.nvmlDeviceGetPowerUsage(gpu) / 1000, "limit_watts": n.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
    "clock_mhz": n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM), "throttled_by": [names[bit] for bit in names if bit & reasons],
}
if not old:  # These bindings have dropped the first form of that call.
    answer["processes"] = [{"pid": each.pid, "bytes": each.usedGpuMemory} for each in n.nvmlDeviceGetComputeRunningProcesses(gpu)]
print(json.dumps([n.nvmlSystemGetDriverVersion(), answer]))
"""


def system(env):
    return json.loads(hotstep("system", "--format", "json", env=env | NO_PYTHON).stdout)


def by_nvidia(env, age="new"):
    return json.loads(subprocess.check_output([sys.executable, "-c", BY_NVIDIA, age], env=environment(**env)))


@pytest.mark.sanitized
def test_every_figure_agrees_with_nvidias_bindings(nvml):
    answer = system(nvml())
    busy, bare = answer["gpus"]
    assert [answer["gpu_driver"], busy] == by_nvidia(nvml()) and len(busy["processes"]) == 40
    assert answer["gpu_driver_cuda"] == "13.0"
    assert {key for key, value in bare.items() if value is not None} == {
        "index",
        "name",
        "uuid",
        "processes",
    } and bare["index"] == 2


@pytest.mark.sanitized
def test_other_drivers_give_the_same(nvml):
    _, expected = by_nvidia(nvml())
    assert system(nvml("-DOVERLONG"))["gpus"][0] == expected
    old = nvml("-DOLD")
    assert system(old)["gpus"][0] == by_nvidia(old, "old")[1] | {"processes": expected["processes"]}


@pytest.mark.sanitized
def test_the_text(nvml):
    text = hotstep("system", env=nvml() | NO_PYTHON).stdout
    assert (
        "Simulated H100: 87% busy, 79.9 GiB of 80.0 GiB, 88 C, 412 of 700 W, held down by power-cap and software-thermal"
        in text
    )
    assert "\033" not in text
    assert (
        "version mismatch"
        in hotstep("system", env=nvml() | {"SIMULATED_NVML_BROKEN": "1"} | NO_PYTHON).stdout
    )


def test_a_run_samples_its_gpus(nvml):
    script = training(USE_CARD_0 + "for _ in range(8): step()\ntime.sleep(1.5)")
    assert "GPU 0 was 87% busy" in hotstep("run", "-o", "run", script, env=nvml()).stderr
    busy, bare = report("run")["nodes"][0]["gpus"]
    assert busy == {
        "index": 0, "name": "Simulated H100", "load": 0.87, "total_bytes": 80 << 30, "peak_bytes": (80 << 30) - (70 << 20), "job_peak_bytes": 30 << 20,
        "peak_celsius": 88, "watts": 412.5, "throttled_by": ["power-cap", "software-thermal"],
    }  # fmt: skip
    assert bare["load"] is None
