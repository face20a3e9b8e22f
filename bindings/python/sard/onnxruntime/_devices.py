"""Providers, devices and memory. For sard, each is the CPU."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._enums import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from ._errors import misuse

Providers: TypeAlias = Iterable[str | tuple[str, Mapping[str, Any]]]

CPU_PROVIDER = "CPUExecutionProvider"
# Programs check their settings against all the names, and then fall back to the CPU.
_OTHER_PROVIDERS = (
    "Tensorrt CUDA MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN "
    "WebGpu Xnnpack CANN Azure"
)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [*(f"{name}ExecutionProvider" for name in _OTHER_PROVIDERS.split()), CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def warn_of_others(providers: Providers | None) -> None:
    if isinstance(providers, str):
        providers = [providers]
    for provider in providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"sard has no {name!r}, and runs on the CPU.", stacklevel=3)


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise misuse(f"the device is {device_type!r}, but sard has only the CPU. Use 'cpu'.")


@dataclass(frozen=True, slots=True)
class OrtDevice:
    _id: int = 0

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        require_cpu(ort_device_name)
        return OrtDevice(device_id)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.CPU

    def device_vendor_id(self) -> int:
        return 0

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True, slots=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> OrtMemoryInfo:
        require_cpu(device_type.name)
        return OrtMemoryInfo(allocator_type=allocator_type, device_mem_type=device_mem_type)


class OrtArenaCfg:
    """It tunes ONNX Runtime's allocator, and has no effect."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        names = "max_mem", "arena_extend_strategy", "initial_chunk_size_bytes"
        if settings and isinstance(settings[0], Mapping):
            vars(self).update(settings[0])
        else:
            vars(self).update(zip((*names, "max_dead_bytes_per_chunk"), settings, strict=True))


@dataclass(frozen=True, slots=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class OrtEpDevice:
    ep_name: str = CPU_PROVIDER
    ep_vendor: str = "sard"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo:
        return OrtMemoryInfo(device_mem_type=memory_type)


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]
