"""--model: finding a timm model, loading it once for a process, and running it."""

import functools
import importlib.util
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.errors import SurroundingsError, UsageError
from shardmill.imaging.settings import Size

BATCH = 16
_FILES = ("config.json", "model.safetensors")  # Other kinds of weights are pickles, and run code.
_lock = threading.Lock()  # Workers take turns, as one call already fills the cores or the GPU.


class Model:
    def __init__(self, folder: str) -> None:
        import timm
        import torch

        network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(network)
        self.channels, height, width = config["input_size"]
        # Where any size will do, 128 pixels in place of 224 take a third of the time.
        self._has_stages = hasattr(network, "forward_intermediates") and not (
            network.pretrained_cfg.get("fixed_input_size") or min(height, width) < 224
        )
        if self._has_stages:
            _, *least = network.pretrained_cfg.get("min_input_size") or (0, 0)
            height, width = (max(32 * round(side / 56), *least) for side in (height, width))
        self.size = Size(width, height)
        gpus = {"cuda": torch.cuda, "mps": torch.backends.mps}
        self._device = next((name for name, gpu in gpus.items() if gpu.is_available()), "cpu")
        self._network = network.eval().to(self._device)
        self._mean, self._std = (np.array(config[name], np.float32) for name in ("mean", "std"))

    def embed(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """At most BATCH images, of the model's size and channels."""
        import torch

        # Always a full batch, since its size picks the kernels, and so the last digits.
        batch = np.zeros((BATCH, *images.shape[1:]), np.float32)
        batch[: len(images)] = (images / np.float32(255) - self._mean) / self._std
        with _lock, torch.inference_mode():
            inputs = torch.from_numpy(batch).to(self._device).permute(0, 3, 1, 2)
            if self._has_stages:  # The last alone is too bound to the classes it was trained on.
                stages = self._network.forward_intermediates(
                    inputs, indices=2, intermediates_only=True
                )
                parts = [stage.mean((2, 3)) for stage in stages]
            else:
                parts = [self._network(inputs).flatten(1)]
            centred = (part - part.mean(1, keepdim=True) for part in parts)
            output = torch.cat([torch.nn.functional.normalize(part) for part in centred], 1)
            return np.array(output.cpu().numpy()[: len(images)], np.float32)


def checked_model(name: str) -> str:
    """The name as workers must spell it. A model that can't be used fails here, before the run."""
    if not all(map(importlib.util.find_spec, ("timm", "torch", "huggingface_hub"))):
        raise UsageError("--model needs an extra: pip install 'shardmill[models]'")
    if "://" in name:
        raise UsageError(f"--model {name}: copy the model to a local folder, and name that.")
    if name.startswith((".", "~", "/")) or storage.exists(storage.resolve(name)):
        name = storage.resolve(name)
    load_model(name)
    return name


def load_model(name: str) -> Model:
    with _lock:
        folder = name if os.path.isabs(name) else _download(name)
        if not storage.is_folder(folder):
            raise UsageError(f"--model {name} is not a folder.")
        if missing := [file for file in _FILES if not storage.is_file(storage.join(folder, file))]:
            raise UsageError(
                f"--model {name} has no {' or '.join(missing)}. Pickled weights are never read. "
                "Save the model with timm.models.save_for_hf(model, folder, "
                "safe_serialization=True)."
            )
        # A long-lived process may have loaded what was in the folder before.
        stamps = tuple(storage.describe(folder, file) for file in _FILES)
        try:
            return _load(folder, stamps)
        except MemoryError:
            raise
        except Exception as error:  # Each of four libraries has its own kinds.
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise UsageError(f"--model {name} can't be loaded by timm ({cause}).") from None


@functools.lru_cache(maxsize=1)
def _load(folder: str, stamps: Any) -> Model:
    return Model(folder)


@functools.cache
def _download(name: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    repository = name if "/" in name else f"timm/{name}"
    if repository.startswith("timm/") and "." not in repository:
        repository = _default_weights(repository.removeprefix("timm/")) or repository
    try:
        paths = [hf_hub_download(repository, file) for file in _FILES]
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        answers = (getattr(cause, "response", None) for cause in (error, error.__cause__))
        status = next((answer.status_code for answer in answers if answer is not None), None)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise UsageError(
                f"--model {name} is not a folder, and the model hub offers no {repository} with "
                "safetensors weights. Name a timm model, such as resnet18.a1_in1k."
            ) from None
        cause = str(error).partition("\n")[0]
        raise SurroundingsError(f"--model {name} could not be downloaded: {cause}") from None
    return str(os.path.dirname(paths[-1]))


def _default_weights(architecture: str) -> str | None:
    import timm

    config = timm.is_model(architecture) and timm.models.get_pretrained_cfg(architecture)
    return str(config.hf_hub_id) if config and config.hf_hub_id else None
