"""Choosing the processor and the number format."""

import torch

from boutline.core.errors import InputError
from boutline.core.machine import Machine

FIRST_WITH_TENSOR_CORES = (7, 0)


def choose_device(machine: Machine) -> tuple[torch.device, torch.dtype]:
    """Take a GPU if there is one, and half precision wherever the hardware does it natively."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    name = next(n for n in present if present[n]) if machine.device == "auto" else machine.device
    if not present.get(name):
        raise InputError(f'PyTorch finds no "{name}" device here. Leave the device at "auto".')
    precision = _native_precision(name) if machine.precision == "auto" else machine.precision
    return torch.device(name), getattr(torch, precision)


def describe_device(machine: Machine) -> str:
    """Return, for example, "cpu in bfloat16"."""
    device, dtype = choose_device(machine)
    return f"{device.type} in {str(dtype).removeprefix('torch.')}"


def has(feature: str) -> bool:
    """Say whether the CPU has some instructions, by PyTorch's name for them."""
    return bool(torch.cpu.get_capabilities().get(feature))


def _native_precision(device: str) -> str:
    if device == "cpu":
        # Emulated bfloat16 is several times slower than float32.
        return "bfloat16" if has("avx512_bf16") or has("amx_bf16") else "float32"
    if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    if device == "cuda" and torch.cuda.get_device_capability() >= FIRST_WITH_TENSOR_CORES:
        return "float16"
    return "float32"
