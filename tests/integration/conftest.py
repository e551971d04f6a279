"""Real servers on the loopback address. `make integration` installs them, and names their folder.

Each lives in a temporary folder for one run, and is stopped however the run ends.
"""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

HOST = "127.0.0.1"
PASSWORD = "made-up-pass-4471"
S3_KEY, S3_SECRET = "made-up-key", "made-up-secret-9035"
STARTUP_SECONDS = 90


@pytest.fixture(scope="session")
def programs():
    # Leave by an exception, so that the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return Path(os.environ["FITLINE_SERVERS"]).resolve() / "bin"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running(command, folder, connect, stop, **how):
    """Runs a server from when `connect` first succeeds until the block ends."""
    log = Path(folder, "server.log")
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **how)
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while True:
            try:
                connect()
                break
            except Exception as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"The server did not start: {error}\n{log.read_text()[-3000:]}")
                time.sleep(0.2)
        yield
    finally:
        server.send_signal(stop)
        server.wait()


@pytest.fixture(scope="session")
def postgres(programs):
    """The address of a new PostgreSQL server, with its password."""
    import psycopg

    (port,) = free_ports(1)
    address = f"postgresql://analyst:{PASSWORD}@{HOST}:{port}/postgres"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        owner = {}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and no other user may see into root's home.
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for name in (".", "password"):
                os.chown(Path(folder, name), nobody.pw_uid, nobody.pw_gid)
            ignored = shutil.ignore_patterns("weed", "include", "*.a")
            copy = shutil.copytree(programs.parent, Path(folder, "programs"), True, ignored)
            subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
            programs = copy / "bin"
        create = [programs / "initdb", "--pgdata=data", "--username=analyst", "--pwfile=password"]
        create += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)
        serve = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", "", "-F"]
        with running(
            serve, folder, lambda: psycopg.connect(address).close(), signal.SIGINT, **owner
        ):
            yield address


@pytest.fixture(scope="session")
def s3(programs):
    """A SeaweedFS server with the bucket `data`. Every S3 client of this run is pointed at it."""
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"http://{HOST}:{ports['s3.port']}"
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": S3_KEY,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        import fsspec.config
        import s3fs

        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        keys = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
        identity = {
            "name": "tests",
            "credentials": keys,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        serve = [programs / "weed", "server", "-s3", "-s3.config=s3.json", f"-dir={folder}"]
        serve += [f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0"]
        serve += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"]
        serve += ["-volume.max=20", "-volume.minFreeSpace=0"]
        serve += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        serve += [f"-{name}={port}" for name, port in ports.items()]
        system = s3fs.S3FileSystem(config_kwargs={"signature_version": "s3v4"})

        def connect():
            socket.create_connection((HOST, ports["s3.port"])).close()
            system.makedirs("data", exist_ok=True)
            system.pipe("data/ready", b"yes")

        try:
            with running(serve, folder, connect, signal.SIGKILL):
                yield SimpleNamespace(system=system, secret=S3_SECRET)
        finally:
            for part in parts:  # SeaweedFS has no flag to put these elsewhere
                port = ports[f"{part}.port.grpc"]
                Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)
