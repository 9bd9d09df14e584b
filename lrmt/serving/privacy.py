"""What a replica does so that neither its logs nor its ports give anything away."""

import logging
import traceback
from typing import Any

LOGGING: dict[str, Any] = {"enable_access_log": False}

log = logging.getLogger(__name__)


def log_failure(what: str, error: BaseException) -> None:
    """Where it was raised, without its message, which may quote a user's text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error(f"{what} failed with {type(error).__name__}:\n{frames}")


def listen_on_node_address_only() -> None:
    """After its constructor, a Serve replica opens a gRPC port on every interface, with no setting for it."""
    import ray
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)
