"""Runs the scene verifier's image encoder, SigLIP 2's image tower. One instance serves the whole process."""

import hashlib
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.cpu import get_core_count
from emberwatch.inference.model import Model, ModelError
from emberwatch.inference.network import import_onnxruntime

INPUT_WH = (224, 224)
MIN_MEMORY_BYTES = 700_000_000  # excludes a board of 512 MB, and admits one of 1 GB
_MAX_THREAD_COUNT = 3
_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


class InsufficientMemoryError(ModelError):
    """The board or container has too little memory for the encoder."""


class ImageEncoder(Protocol):
    def open(self) -> None:
        """Load the encoder unless it is loaded.

        Raises:
            ModelError: The file is unreadable or damaged, or memory is insufficient.
        """

    def embed_image(self, bgr: Image) -> FloatArray:
        """Return the unit-length float32 embedding (768,) of uint8 `bgr`, of size INPUT_WH."""


def get_memory_limit_bytes() -> int:
    """Return the physical memory, or the container's limit if that is lower."""
    limit_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # the file holds "max" if there is no limit
        limit_bytes = min(limit_bytes, int(_CGROUP_LIMIT_PATH.read_text()))
    return limit_bytes


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, without holding it in memory."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class OnnxImageEncoder:
    """The thread-safe `ImageEncoder` in the file at `path`, which must have the SHA-256 `checksum`."""

    def __init__(self, path: Path, checksum: str, memory_limit_bytes: int) -> None:
        self._path, self._checksum, self._memory_limit_bytes = path, checksum, memory_limit_bytes
        self._session: Any = None
        self._lock = threading.Lock()

    def open(self) -> None:
        with self._lock:
            if self._session is None:
                self._session = self._create_session()

    def embed_image(self, bgr: Image) -> FloatArray:
        self.open()
        embedding: FloatArray = self._session.run(None, {"image": bgr[None]})[0][0]
        return embedding

    def _create_session(self) -> Any:
        if self._memory_limit_bytes < MIN_MEMORY_BYTES:
            raise InsufficientMemoryError(
                f"it needs {MIN_MEMORY_BYTES / 1e6:.0f} MB of memory, "
                f"and this device has {self._memory_limit_bytes / 1e6:.0f} MB"
            )
        try:
            if compute_file_checksum(self._path) != self._checksum:
                raise ModelError(f"{self._path} is damaged: its checksum does not match the manifest")
        except OSError as error:
            raise ModelError(f"cannot read the model file {self._path}: {error.strerror}") from error
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        # A Pi 4 needs several cores to answer in time. One core is left for decoding and the first stage.
        options.intra_op_num_threads = min(max(get_core_count() - 1, 1), _MAX_THREAD_COUNT)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(str(self._path), options, providers=["CPUExecutionProvider"])


def get_encoder(verifier_model: Model) -> ImageEncoder:
    """Return the unopened encoder that the manifest of `verifier_model` names, shared by every camera."""
    entry = verifier_model.preprocessing["encoder"]
    return _get_shared_encoder(verifier_model.directory / entry["file"], entry["checksum"])


@cache
def _get_shared_encoder(path: Path, checksum: str) -> ImageEncoder:
    return OnnxImageEncoder(path, checksum, get_memory_limit_bytes())
