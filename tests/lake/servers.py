"""The servers of a small lake, on loopback. `make lake-test` puts their programs and jars in .lake/."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JJavaError
from pyarrow import fs

from tests.cluster.conftest import free_port, kill_tree
from tests.support import ROOT

TOOLS = ROOT / ".lake"
KEY, SECRET, REGION = "lake-test", "lake-test-secret", "us-east-1"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"


def wait_until(is_ready, process, log, seconds=600):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert process.poll() is None, log.read_text()[-5000:]
        assert time.monotonic() < deadline, log.read_text()[-5000:]
        time.sleep(0.2)


@contextmanager
def running(command, log, **options):
    with log.open("w") as file:
        process = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        kill_tree(process)
        process.wait()


@contextmanager
def s3_server(folder):
    """SeaweedFS with the bucket `lake`. Gives its endpoint and a client."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [TOOLS / "seaweedfs/bin/weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=64", "-master.peers=none"]
    command += ["-s3", f"-s3.config={folder}/users.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True
    )

    def takes_files():
        with suppress(OSError):
            client.create_dir("lake")
            with client.open_output_stream("lake/ready") as file:
                file.write(b"ready" * 1000)
            return True

    with running([*command, *(f"-{name}={port}" for name, port in ports.items())], folder / "log", cwd=folder) as weed:
        wait_until(takes_files, weed, folder / "log")
        yield endpoint, client


@contextmanager
def postgres_server():
    """Gives the JDBC URL of a database whose user is KEY, with the password SECRET."""
    programs, port = TOOLS / "postgresql/bin", free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), {"cwd": name}
        (folder / "password").write_text(SECRET)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root, and `nobody` may have no way into the project.
            options["user"] = "nobody"
            programs = shutil.copytree(programs.parent, folder / "programs", symlinks=True) / "bin"
            shutil.chown(folder, "nobody")
        create = [programs / "initdb", "-D", "data", "-U", KEY, "--pwfile=password", "-A", "scram-sha-256"]
        subprocess.run([*create, "-E", "UTF8", "--no-locale", "--no-sync"], check=True, **options)
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with running(serve, folder / "log", **options) as server:
            wait_until(lambda: "ready to accept" in (folder / "log").read_text(), server, folder / "log")
            yield f"jdbc:postgresql://127.0.0.1:{port}/postgres"
            server.send_signal(2)  # A fast shutdown frees its shared memory, which a kill would not.
            server.wait(60)


@contextmanager
def hadoop_cluster(folder):
    """HDFS, and YARN with two nodes. Gives Hadoop's client for the former, and writes both's settings to conf/."""
    with (folder / "log").open("w") as log:
        port, process = launch_gateway(
            classpath=f"{TOOLS}/jars/hadoop/*",
            javaopts=["-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED", *QUICK_JVM.split()],
            java_path=f"{os.environ['JAVA_HOME']}/bin/java",
            die_on_exit=True,
            redirect_stdout=log,
            redirect_stderr=log,
            cwd=folder,
            return_proc=True,
        )
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))
        try:
            yield _start_hadoop(gateway.jvm, folder)
        except Py4JJavaError as error:  # Its text can be had only while the JVM lives.
            raise RuntimeError(str(error)) from None
        finally:
            gateway.shutdown()
            kill_tree(psutil.Process(process.pid))


def _start_hadoop(jvm, folder):
    log4j, hadoop = jvm.org.apache.log4j, jvm.org.apache.hadoop
    log4j.BasicConfigurator.configure()
    log4j.Logger.getRootLogger().setLevel(log4j.Level.INFO)
    conf = hadoop.yarn.conf.YarnConfiguration()
    for key, value in {
        "hdfs.minidfs.basedir": f"{folder}/hdfs",
        "dfs.namenode.acls.enabled": "true",
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        # A mini-cluster would have smaller nodes than a stock one, and would not enforce their limits.
        "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "8192",
        "yarn.minicluster.control-resource-monitoring": "true",
    }.items():
        conf.set(key, value)
    hdfs = hadoop.hdfs.MiniDFSCluster.Builder(conf).build()
    yarn = hadoop.yarn.server.MiniYARNCluster("yarn", 2, 1, 1)
    yarn.init(conf)
    yarn.start()
    assert yarn.waitForNodeManagersToConnect(120_000)
    client = hadoop.conf.Configuration(False)
    client.set("fs.defaultFS", hdfs.getURI().toString())
    client.set("dfs.replication", "1")
    for name in ("address", "scheduler.address", "webapp.address"):
        client.set(f"yarn.resourcemanager.{name}", yarn.getConfig().get(f"yarn.resourcemanager.{name}"))
    (folder / "conf").mkdir()
    for name in ("core", "yarn"):
        client.writeXml(jvm.java.io.FileOutputStream(f"{folder}/conf/{name}-site.xml"))
    return hdfs.getFileSystem(), hadoop.fs.Path
