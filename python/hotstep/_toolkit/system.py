"""SystemConfig, SystemDiagnostics and GPUMonitor, which use the same probes as `hotstep system`."""

from __future__ import annotations

import json
import os
import platform
import time
from typing import Any

from .. import _engine
from .utils import validate_positive_float

MIB = 1 << 20
GIB = 1 << 30
_NO_LIMIT_BYTES = 1 << 62


def _read_system(seconds: float = 0) -> dict[str, Any]:
    """The JSON output of `hotstep system`, with the loads measured over `seconds`."""
    return dict(json.loads(_engine.read_system(int(seconds * 1e9), b"/")))


def _usable_bytes(system: dict[str, Any]) -> int:
    """The memory that this process can still allocate, within both the machine and its cgroup."""
    cgroup = system["cgroup"]
    cgroup_free_bytes = (cgroup["limit_bytes"] or _NO_LIMIT_BYTES) - (cgroup["used_bytes"] or 0)
    return int(min(system["memory"]["available_bytes"], cgroup_free_bytes))


def _ratio(part: float | None, whole: float | None, scale: float = 1) -> float | None:
    """`part / whole * scale`. It is None if either operand is unknown, and 0 if `whole` is 0."""
    if part is None or whole is None:
        return None
    return part / whole * scale if whole else 0.0


def _gpu_status(gpu: dict[str, Any], driver: str) -> dict[str, Any]:
    used, total = gpu["used_bytes"], gpu["total_bytes"]
    state_names = {0: "Disabled", 1: "Enabled", None: None}
    return {
        "id": gpu["index"],
        "uuid": gpu["uuid"],
        "name": gpu["name"],
        "load": None if gpu["load"] is None else round(gpu["load"] * 100, 1),
        "memory_used_mb": _ratio(used, MIB),
        "memory_total_mb": _ratio(total, MIB),
        "memory_free_mb": None if used is None else (total - used) / MIB,
        "memory_utilization_percent": _ratio(used, total, 100),
        "temperature_celsius": gpu["celsius"],
        "driver_version": driver,
        "serial": gpu["serial"],
        "display_mode": state_names[gpu["display_mode"]],
        "display_active": state_names[gpu["display_active"]],
    }


def _gpu_statuses(system: dict[str, Any]) -> list[dict[str, Any]]:
    return [_gpu_status(gpu, system["gpu_driver"]) for gpu in system["gpus"]]


class GPUMonitor:
    """Reads the status of NVIDIA GPUs. A value that a GPU does not report is None."""

    def is_available(self) -> bool:
        """Whether there is any NVIDIA GPU."""
        return bool(self.get_gpu_status())

    def get_gpu_status(self) -> list[dict[str, Any]]:
        """Return the load, memory and temperature of each GPU."""
        return _gpu_statuses(_read_system())

    def get_status_summary(self) -> dict[str, Any] | None:
        """Return totals and averages over all GPUs, or None if there is no GPU."""
        gpus = self.get_gpu_status()
        if not gpus:
            return None

        def known(key: str) -> list[Any]:
            return [gpu[key] for gpu in gpus if gpu[key] is not None]

        def mean(key: str) -> float | None:
            values = known(key)
            return sum(values) / len(values) if values else None

        return {
            "count": len(gpus),
            "total_memory_mb": sum(known("memory_total_mb")),
            "total_memory_used_mb": sum(known("memory_used_mb")),
            "avg_load_percent": mean("load"),
            "avg_memory_utilization_percent": mean("memory_utilization_percent"),
            "max_temperature_celsius": max(known("temperature_celsius"), default=None),
            "min_temperature_celsius": min(known("temperature_celsius"), default=None),
            "gpu_names": sorted(set(known("name"))),
        }


class SystemDiagnostics:
    """Measures how busy the machine is. CPU load is sampled over `cpu_interval` seconds."""

    def __init__(self, cpu_interval: float = 0.2) -> None:
        validate_positive_float(cpu_interval, "cpu_interval")
        self.cpu_interval = cpu_interval

    def diagnostics(self) -> dict[str, Any]:
        """Return the use of CPUs, memory, swap, the root disk and the network."""
        system = _read_system(self.cpu_interval)
        cpu, memory, swap, disk, network = (
            system[key] for key in ("cpu", "memory", "swap", "disk", "network")
        )
        used = memory["total_bytes"] - memory["available_bytes"]
        return {
            "cpu_usage_percent": round(cpu["load"] * 100, 1),
            "cpu_usage_per_core_percent": [round(load * 100, 1) for load in cpu["core_loads"]],
            "memory_total_bytes": memory["total_bytes"],
            "memory_available_bytes": memory["available_bytes"],
            "memory_used_bytes": used,
            "memory_usage_percent": _ratio(used, memory["total_bytes"], 100),
            "swap_total_bytes": swap["total_bytes"],
            "swap_used_bytes": swap["used_bytes"],
            "swap_usage_percent": _ratio(swap["used_bytes"], swap["total_bytes"], 100),
            **{f"disk_{key}": disk[key] for key in ("total_bytes", "used_bytes", "free_bytes")},
            "disk_usage_percent": _ratio(disk["used_bytes"], disk["used_bytes"] + disk["free_bytes"], 100),
            **{f"net_{unit}_sent": network[f"sent_{unit}"] for unit in ("bytes", "packets")},
            **{f"net_{unit}_recv": network[f"received_{unit}"] for unit in ("bytes", "packets")},
            "net_errin": network["received_errors"],
            "net_errout": network["sent_errors"],
            "net_dropin": network["received_drops"],
            "net_dropout": network["sent_drops"],
            "os_info": f"Linux {system['kernel']}",
            "hostname": system["host"],
            "boot_timestamp": time.time() - system["uptime_us"] / 1e6,
            "uptime_seconds": system["uptime_us"] / 1e6,
        }

    def get_load_average(self) -> tuple[float, float, float]:
        """Return the load averages over 1, 5 and 15 minutes."""
        return os.getloadavg()


def _torch_config() -> dict[str, Any]:
    import torch  # Imported late, so that the other classes of this module work without torch.

    has_cuda = torch.cuda.is_available()
    gpu_count = torch.cuda.device_count() if has_cuda else 0
    gpus = [torch.cuda.get_device_properties(index) for index in range(gpu_count)]
    return {
        "pytorch_version": str(torch.__version__),
        "is_cuda_available": has_cuda,
        "cuda_version": torch.version.cuda if has_cuda else "N/A",
        "cudnn_version": torch.backends.cudnn.version() if has_cuda else "N/A",
        "gpu_count_torch": len(gpus),
        "gpu_details_torch": [
            {
                "id_torch": index,
                "name_torch": gpu.name,
                "total_memory_mb_torch": gpu.total_memory / MIB,
                "multi_processor_count": gpu.multi_processor_count,
                "major_minor": f"{gpu.major}.{gpu.minor}",
            }
            for index, gpu in enumerate(gpus)
        ],
    }


class SystemConfig:
    """The machine's hardware and software, and the cores and memory that this process may use."""

    def __init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Read the configuration again. The other methods return what was last read."""
        system = _read_system()
        cpu, memory = system["cpu"], system["memory"]
        self._config = {
            "os_platform": "Linux",
            "os_release": system["kernel"],
            "os_version": platform.version(),
            "platform_details": platform.platform(),
            "architecture": cpu["architecture"],
            "python_version": platform.python_version(),
            "cpu_physical_cores": cpu["physical_cores"],
            "cpu_logical_cores": cpu["logical_cores"],
            "cpu_max_freq_mhz": cpu["top_mhz"],
            "cpu_current_freq_mhz": cpu["mhz"],
            "usable_cores": cpu["usable_cores"],
            "total_memory_bytes": memory["total_bytes"],
            "total_memory_gb": memory["total_bytes"] / GIB,
            "available_memory_bytes": memory["available_bytes"],
            "available_memory_gb": memory["available_bytes"] / GIB,
            "usable_memory_gb": _usable_bytes(system) / GIB,
            **_torch_config(),
            "gpu_info_gputil": _gpu_statuses(system),
        }

    def get_config(self) -> dict[str, Any]:
        """Return every value that was read."""
        return self._config

    def get_summary(self) -> dict[str, Any]:
        """Return the main values, in the form that UltraOptimizer takes."""
        config = self._config
        # NVML's list has more detail, but torch's has only the GPUs visible to this process, and includes
        # other makers' GPUs. NVML's list is used if the two are equally long.
        nvml_gpus = config["gpu_info_gputil"]
        nvml_by_name = {gpu["name"]: gpu for gpu in nvml_gpus}
        torch_gpus = [
            {
                "id": gpu["id_torch"],
                "name": gpu["name_torch"],
                "memory_total_mb": gpu["total_memory_mb_torch"],
                "driver_version": nvml_by_name.get(gpu["name_torch"], {}).get("driver_version"),
            }
            for gpu in config["gpu_details_torch"]
        ]
        return {
            "os": f"Linux {config['os_release']}",
            "python_version": config["python_version"],
            "cpu_cores": config["cpu_logical_cores"],
            "total_memory_gb": round(config["total_memory_gb"], 2),
            "pytorch_version": config["pytorch_version"],
            "cuda_available": config["is_cuda_available"],
            "cuda_version": config["cuda_version"],
            "cudnn_version": config["cudnn_version"],
            "gpu_count": config["gpu_count_torch"],
            "gpu_info": nvml_gpus if len(nvml_gpus) == len(torch_gpus) else torch_gpus,
            "usable_cores": config["usable_cores"],
            "usable_memory_gb": round(config["usable_memory_gb"], 2),
        }
