"""Records the operations that make the host wait for a device, also on a machine without one.

torch's `meta` device stands in for a GPU: its tensors are distinct from the host's and have no
data, so no read can go unnoticed. A read returns zeros, or raises if its result's shape is unknown.
"""

import traceback
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
TENSOR_CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
INDEXING_METHODS = (torch.Tensor.__getitem__, torch.Tensor.__setitem__)


def is_on_device(value):
    return isinstance(value, torch.Tensor) and not value.is_cpu


def is_synchronizing_index(index):
    """A host index is uploaded with a blocking copy, and a mask's true elements are counted."""
    if isinstance(index, torch.Tensor):
        return index.dtype == torch.bool or (index.is_cpu and index.ndim > 0)
    return hasattr(index, "__len__")


def describe_caller(operation):
    frames = [frame for frame in traceback.extract_stack() if "site-packages" not in frame.filename]
    frame = next(frame for frame in reversed(frames) if frame.filename != __file__)
    return f"{frame.filename}:{frame.lineno}: {operation}"


class TransferRecorder(TorchDispatchMode):
    """Records reads from the device and blocking uploads, in backward passes too."""

    def __init__(self, events):
        super().__init__()
        self.events = events

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is aten._local_scalar_dense.default and is_on_device(args[0]):
            self.events.append(describe_caller("scalar read"))
            return torch.zeros((), dtype=args[0].dtype).item()
        if function is aten._to_copy.default:
            source = args[0]
            is_target_host = kwargs.get("device", source.device).type == "cpu"
            if is_on_device(source) and is_target_host:
                self.events.append(describe_caller("download"))
                return torch.zeros(source.shape, dtype=kwargs.get("dtype", source.dtype))
            if source.is_cpu and not is_target_host and not kwargs.get("non_blocking"):
                self.events.append(describe_caller("blocking upload"))
        if function is aten.copy_.default and is_on_device(args[0]) and args[1].is_cpu:
            if args[1].ndim > 0 and not any(args[2:]):
                self.events.append(describe_caller("blocking upload"))
        return function(*args, **kwargs)


class ImplicitUploadRecorder(TorchFunctionMode):
    """Records the transfers that torch makes without dispatching them."""

    def __init__(self, events):
        super().__init__()
        self.events = events

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in INDEXING_METHODS and is_on_device(args[0]):
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            if any(map(is_synchronizing_index, indices)):
                self.events.append(describe_caller("host index or mask"))
        result = function(*args, **(kwargs or {}))
        if function in TENSOR_CONSTRUCTORS and is_on_device(result) and not is_on_device(args[-1]):
            self.events.append(describe_caller("blocking upload"))
        return result


@contextmanager
def record_synchronizations():
    """Yield a list that receives `file:line: operation` for each synchronization on `meta`."""
    events = []
    with ImplicitUploadRecorder(events), TransferRecorder(events):
        yield events
