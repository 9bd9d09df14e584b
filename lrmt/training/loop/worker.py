"""What Ray Train runs in each worker's process."""

import gc
import socket
from datetime import timedelta
from functools import partial

import ray
import torch
import torch.distributed as dist

from lrmt.ray_runtime import require_mark
from lrmt.training.loop.feed import feed
from lrmt.training.loop.job import Job
from lrmt.training.loop.peers import Peers
from lrmt.training.loop.session import Session

PATIENCE = timedelta(hours=1)  # the first worker may be uploading a large checkpoint


def work(job: Job) -> None:
    require_mark(job.folder, job.mark)
    torch.set_flush_denormal(True)  # the moments of rare tokens decay into slow numbers
    # cuDNN, which torch prefers on recent GPUs, builds a plan for each new shape, and every batch has one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.set_num_threads(max(job.cpus, 1))
    peers = _join(job.uses_gpus)
    session = Session(job, ray.get(job.dev), peers)
    gc.freeze()  # or each full collection walks all that torch and transformers have loaded
    session.run(partial(feed, job, peers))
    peers.gather(None)
    if peers.count > 1:
        dist.destroy_process_group()


def _join(uses_gpus: bool) -> Peers:
    """As Ray's TorchTrainer would, but its store listens on every interface, even for one worker."""
    from ray.train import get_context
    from ray.train.collective import broadcast_from_rank_zero

    device = torch.device("cpu")
    if uses_gpus:
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    peers = Peers(get_context().get_world_rank(), get_context().get_world_size(), device)
    if peers.count == 1:
        return peers
    address, listener = None, None
    if peers.is_first:
        host = ray.util.get_node_ip_address()
        server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        address, listener = server.getsockname()[:2], server.detach()
    host, port = broadcast_from_rank_zero(address)
    store = dist.TCPStore(host, port, peers.count, peers.is_first, PATIENCE, master_listen_fd=listener)
    backend = "nccl" if uses_gpus else "gloo"
    dist.init_process_group(backend, store=store, rank=peers.rank, world_size=peers.count, timeout=PATIENCE)
    return peers
