"""Mixed precision for training. Inference always runs in float32."""

import functools

import torch

CUDA_INSTALL_ADVICE = (
    "Install a build that has kernels for it: pip install --force-reinstall torch==2.13.0 "
    "--index-url https://download.pytorch.org/whl/cu130. For a GPU below compute capability 7.5 "
    "(V100, GTX 10) or a driver below 580, end the URL with cu126 instead."
)
INITIAL_LOSS_SCALE = 256  # at torch's default of 65536, the first steps overflow


@functools.cache
def get_autocast_dtype(device_type: str) -> torch.dtype:
    """Return the fastest dtype for matrix products. V100s and most CPUs only emulate bfloat16."""
    if device_type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def get_full_range_dtype(device: torch.device) -> torch.dtype:
    """Return the fastest dtype that has the exponent range of float32."""
    return torch.bfloat16 if get_autocast_dtype(device.type) == torch.bfloat16 else torch.float32


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Return a context that runs matrix products in `get_autocast_dtype`, or else in float32."""
    dtype = get_autocast_dtype(device.type)
    enabled = enabled and dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled, cache_enabled=False)


def make_gradient_scaler(device: torch.device) -> torch.amp.GradScaler:
    """Return a scaler that keeps float16 gradients in range, and is disabled for other dtypes."""
    is_float16 = get_autocast_dtype(device.type) == torch.float16
    return torch.amp.GradScaler(device.type, init_scale=INITIAL_LOSS_SCALE, enabled=is_float16)
