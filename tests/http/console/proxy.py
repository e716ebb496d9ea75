"""nginx in front of a server, as a deployment has it: it ends TLS, and keeps its defaults for buffering."""

import asyncio
import getpass
import grp
import os
from contextlib import asynccontextmanager, suppress

import trustme

from tests.servers import program
from tests.system import eventually
from turnkeep.local.processes import LOOPBACK, child_process, free_port

_CONFIG = """
daemon off; master_process off; pid nginx.pid; user {user} {group};
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen {host}:{port} ssl;
    http2 on;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    location / {{ proxy_pass {upstream}; }}
  }}
}}
"""


@asynccontextmanager
async def https_proxy(upstream, folder):
    """Gives its URL. It logs each request to `access.log` in the folder."""
    port = free_port()
    trustme.CA().issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    account = {"user": getpass.getuser(), "group": grp.getgrgid(os.getgid()).gr_name}
    (folder / "nginx.conf").write_text(_CONFIG.format(host=LOOPBACK, port=port, upstream=upstream, **account))

    async def is_listening():
        with suppress(ConnectionError):
            _, writer = await asyncio.open_connection(LOOPBACK, port)
            writer.close()
            return True

    with child_process([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]):
        await eventually(is_listening)
        yield f"https://{LOOPBACK}:{port}"
