"""Writing weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """safetensors and PyTorch report a full disk by errors of their own. Make those an OSError."""
    try:
        yield
    except (SafetensorError, RuntimeError) as error:
        raise OSError(None, f"the weights could not be written ({error})", str(path)) from error
