"""A real S3-compatible server, MinIO, on loopback."""

import os
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from obstore.store import S3Store
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.servers import program
from turnkeep.local.processes import LOOPBACK, child_process, free_port

KEY, SECRET, BUCKET = "turnkeep", "not-a-real-secret", "files"


@dataclass
class S3Server:
    endpoint: str
    folder: Path

    @property
    def url(self):
        """With the key in it, the library has no cause to ask an instance's metadata for one."""
        return f"s3://{KEY}:{SECRET}@{BUCKET}/chats?endpoint={self.endpoint}&metadata_endpoint={self.endpoint}"

    @property
    def bucket(self):
        login = {"access_key_id": KEY, "secret_access_key": SECRET, "metadata_endpoint": self.endpoint}
        return S3Store(BUCKET, endpoint=self.endpoint, client_options={"allow_http": True}, **login)

    def objects(self):
        bucket = self.bucket
        return {each["path"]: bytes(bucket.get(each["path"]).bytes()) for each in bucket.list().collect()}


@contextmanager
def s3_server(folder):
    (folder / "data" / BUCKET).mkdir(parents=True)
    address = f"{LOOPBACK}:{free_port()}"
    login = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "MINIO_BROWSER": "off", "MINIO_UPDATE": "off", **login}
    command = [program("minio", "minio-server"), "server", "--quiet", "--address", address, folder / "data"]
    with child_process(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        for attempt in Retrying(wait=wait_fixed(0.1), stop=stop_after_delay(60), reraise=True):
            with attempt:
                httpx2.get(f"http://{address}/minio/health/cluster", trust_env=False).raise_for_status()
        yield S3Server(f"http://{address}", folder)


@contextmanager
def silent_server():
    """An endpoint of our own that takes connections and never answers."""
    with socket.create_server((LOOPBACK, 0)) as server:
        yield f"http://{LOOPBACK}:{server.getsockname()[1]}"
