"""SeaweedFS as an S3 server on loopback."""

import json
import os
from contextlib import contextmanager

import pytest
from pyarrow import fs

from tests.cluster.local_cluster import Process, free_port, need, wait_for

KEY, SECRET, BUCKET = "test-key", "test-secret", "bucket"


@contextmanager
def s3_server(folder):
    """Yields a bucket's URI. Meanwhile the AWS SDK has all that it would ask other hosts for."""
    need("weed")
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": "10MiB",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    server = Process(command, folder, {"PATH": os.environ["PATH"], "HOME": str(folder)})

    def is_writable():
        filesystem, _ = fs.FileSystem.from_uri(f"s3://{BUCKET}?allow_bucket_creation=true")
        filesystem.create_dir(BUCKET)
        with filesystem.open_output_stream(f"{BUCKET}/ready") as file:
            return file.write(b"yes")

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            wait_for(is_writable, server)
            assert server.listening_hosts() == {"127.0.0.1"}
            yield f"s3://{BUCKET}"
        finally:
            server.kill_family()
