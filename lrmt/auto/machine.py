"""The hardware that the neural and prompted methods would have."""

from dataclasses import dataclass
from pathlib import Path

from lrmt.engines.sharding import GIB
from lrmt.ray_runtime import check_shared, has_cluster, start_ray
from lrmt.storage import Folder
from lrmt.sweep.cluster import find_hardware, slots_of
from lrmt.sweep.config import Cluster
from lrmt.translators.setup import Hardware, machine_memory_gib

DOWNLOAD_BYTES_A_SECOND = 2e7  # assumed
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    memory_gib: float | None = None
    """Of a machine that is not part of a cluster."""

    @classmethod
    def find(cls, folder: Folder) -> "Machine":
        if not has_cluster():
            return cls(Hardware.of_this_process(), machine_memory_gib())
        start_ray()
        check_shared(folder)
        return cls(find_hardware(Cluster()))

    @property
    def slots(self) -> int:
        return slots_of(self.hardware)

    def lacks_memory(self, name: str, needed_bytes: float) -> str | None:
        gib = self.hardware.gpu_gib if self.hardware.gpus else self.memory_gib
        if gib is None or needed_bytes / GIB <= gib:
            return None
        return f"{name} needs an estimated {needed_bytes / GIB:.0f} GiB of memory, and there are {gib:.0f}"


def download_seconds(name: str, num_bytes: int) -> float:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).expanduser().is_dir():
        return 0.0
    files = () if "://" in name else WEIGHT_FILES
    is_here = any(isinstance(try_to_load_from_cache(name, file), str) for file in files)
    return 0.0 if is_here else num_bytes / DOWNLOAD_BYTES_A_SECOND
