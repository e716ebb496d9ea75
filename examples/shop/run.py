"""Builds the page, and runs the shop's site beside `turnkeep dev`: python examples/shop/run.py"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import uvicorn
from website import sign_in_settings, website

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description="Run the shop assistant.")
parser.add_argument("--port", type=int, default=5173, help="the shop's port")
parser.add_argument("--turnkeep-port", type=int, default=8080, help="the port of turnkeep's API and console")
options = parser.parse_args()
site_url, turnkeep_url = (f"http://127.0.0.1:{port}" for port in (options.port, options.turnkeep_port))

if not shutil.which("npm"):
    sys.exit("The page is built with Node.js and npm. Install them first.")
if not (HERE / "web/node_modules").exists():
    install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=HERE / "web", check=True)
subprocess.run(["node", "build.js"], cwd=HERE / "web", check=True)

signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `turnkeep dev` is stopped too
turnkeep = [sys.executable, "-m", "turnkeep", "dev", "assistant:app", "--reload", "--cors-origin", site_url]
environment = os.environ | sign_in_settings(site_url, "acme")
turnkeep += ["--http-port", str(options.turnkeep_port)]
with subprocess.Popen(turnkeep, cwd=HERE, env=environment, stdout=subprocess.PIPE, text=True) as dev:
    try:
        for line in dev.stdout:
            if line.startswith("Ready."):
                print(f"The shop is at {site_url}", flush=True)
                with contextlib.suppress(KeyboardInterrupt):
                    uvicorn.run(website(HERE / "web/dist", turnkeep_url), port=options.port, log_level="warning")
                break
            print(line, end="")
    finally:
        dev.terminate()
sys.exit(dev.returncode)
