"""Asks a server for its health from one line of input to the next, and prints the longest wait in milliseconds.

It is a process of its own, so that the sender's work on a large body is not counted.
"""

import select
import sys
import time
from http.client import HTTPConnection

from turnkeep.local.processes import LOOPBACK

while sys.stdin.readline():
    connection, longest = HTTPConnection(LOOPBACK, int(sys.argv[1])), 0.0
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.005)[0]:
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        longest = max(longest, time.perf_counter() - began)
    sys.stdin.readline()
    print(1000 * longest, flush=True)
