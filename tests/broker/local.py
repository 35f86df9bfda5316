"""A real Apache Kafka cluster on loopback, from Maven Central's jars. It needs Java 17 and Maven, but no Docker.

    python -m tests.broker.local [--port 9092] [--brokers 1] [--version 3.3.2]

Tests and benchmarks use it as `with LocalKafka(folder) as kafka: ... kafka.brokers`.
"""

import argparse
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.ports import free_ports

VERSION = "4.4.0"
OLD_VERSION = "3.3.2"  # of the first series that ran in production without ZooKeeper
CLUSTER_ID = "bG9jYWwtc3RyZWFtbmItMA"
SMALL_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamnb"


def jars(version):
    return CACHE / f"kafka-{version}"


def missing_programs(version=VERSION):
    return [program for program in ["java", *([] if jars(version).is_dir() else ["mvn"])] if not shutil.which(program)]


def fetch_jars(folder, *libraries):
    """Download these and all that they need once per machine, however many processes ask at the same time."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "download.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            return
        with tempfile.TemporaryDirectory(dir=CACHE) as project:
            libraries = [*libraries, ("org.slf4j", "slf4j-simple", "1.7.36")]
            coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
            dependencies = "".join(f"<dependency>{coordinates(*library)}</dependency>" for library in libraries)
            Path(project, "pom.xml").write_text(
                f"<project><modelVersion>4.0.0</modelVersion>{coordinates('streamnb', 'broker', 0)}"
                f"<dependencies>{dependencies}</dependencies></project>"
            )
            maven = ["mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            subprocess.run(maven, cwd=project, check=True)
            Path(project, "jars").rename(folder)


class LocalKafka:
    """Brokers are numbered from 0. Each is a controller too, or only the first so many `controllers`.

    `listeners` maps the names of further listeners to their protocols; `address(name)` says where one listens.
    `settings` go into each broker's properties, and `format_options` to the tool that prepares its storage.
    """

    def __init__(
        self,
        folder,
        brokers=1,
        *,
        version=VERSION,
        controllers=None,
        port=None,
        listeners=None,
        settings=None,
        format_options=(),
        jvm=SMALL_JVM,
    ):
        self.folder, self.version, self.controllers = Path(folder), version, range(controllers or brokers)
        self.protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.settings = settings or {}
        self.format_options = format_options
        self.java = ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars(version)}/*"]
        ports = iter(free_ports(brokers * len(self.protocols)))
        self.ports = [{name: next(ports) for name in self.protocols} for _ in range(brokers)]
        for node in range(brokers if port else 0):
            self.ports[node]["PLAINTEXT"] = port + node
        self.processes = {}

    @property
    def brokers(self):
        return [self.address(node=node) for node in range(len(self.ports))]

    def address(self, listener="PLAINTEXT", node=0):
        return f"127.0.0.1:{self.ports[node][listener]}"

    def __enter__(self):
        fetch_jars(jars(self.version), ("org.apache.kafka", "kafka_2.13", self.version))
        nodes = range(len(self.ports))
        try:
            for node in nodes:
                self._format(node)
            self.start(*nodes)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.processes):
            self.kill(node)

    def start(self, *nodes, wait=True):
        for node in nodes:
            with (self.folder / f"{node}.log").open("ab") as log:
                command = [*self.java, "kafka.Kafka", self.folder / f"{node}.properties"]
                self.processes[node] = subprocess.Popen(command, stdout=log, stderr=log)
        for node in nodes if wait else ():
            self.wait_until_serving(node)

    def stop(self, node=0):
        """Shut a broker down cleanly: it hands over its partitions first."""
        self.processes[node].terminate()
        self.processes[node].wait(120)
        del self.processes[node]

    def kill(self, node=0):
        process = self.processes.pop(node)
        process.kill()
        process.wait()

    @contextmanager
    def frozen(self, node=0):
        """A broker falls silent and closes no connection, as when its machine or its network fails."""
        self.processes[node].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[node].send_signal(signal.SIGCONT)

    def wait_until_serving(self, node, timeout=180):
        """A broker opens its port only once it has joined the cluster."""
        deadline = time.monotonic() + timeout
        while self.processes[node].poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.ports[node]["PLAINTEXT"])) == 0:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"Broker {node} did not start:\n{(self.folder / f'{node}.log').read_text()[-3000:]}")

    def _format(self, node):
        replication_factor, controls = len(self.ports), node in self.controllers
        listeners = [name for name in self.protocols if controls or name != "CONTROLLER"]
        settings = {
            "process.roles": "broker,controller" if controls else "broker",
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@{self.address('CONTROLLER', n)}" for n in self.controllers),
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{self.address(name, node)}" for name in listeners),
            "listener.security.protocol.map": ",".join(map(":".join, self.protocols.items())),
            "log.dirs": self.folder / str(node),
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.index.size.max.bytes": 1 << 20,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "default.replication.factor": replication_factor,
            "min.insync.replicas": min(replication_factor, 2),
            "offsets.topic.num.partitions": replication_factor,
            "offsets.topic.replication.factor": replication_factor,
            "transaction.state.log.num.partitions": replication_factor,
            "transaction.state.log.replication.factor": replication_factor,
            "transaction.state.log.min.isr": min(replication_factor, 2),
            **self.settings,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        properties = self.folder / f"{node}.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        tool = ["kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", CLUSTER_ID, "-c", properties]
        done = subprocess.run([*self.java, *tool, *self.format_options], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Broker {node}'s storage was not formatted:\n{done.stdout}{done.stderr}")


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until Ctrl-C. Its data is not kept.")
    parser.add_argument("--port", type=int, default=9092, help="the first broker's port")
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--version", default=VERSION, help=f"a release of Kafka, from {OLD_VERSION} on")
    options = parser.parse_args()
    if missing := missing_programs(options.version):
        parser.exit(1, f"Kafka needs Java 17 and Maven; install {' and '.join(missing)}.\n")
    try:
        socket.create_server(("127.0.0.1", options.port)).close()
    except OSError as error:
        parser.exit(1, f"Port {options.port} cannot be used ({error.strerror}); choose another with --port.\n")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            LocalKafka(folder, options.brokers, version=options.version, port=options.port) as kafka,
        ):
            print(f"Kafka {kafka.version} is listening on {', '.join(kafka.brokers)}. Ctrl-C stops it.", flush=True)
            kafka.processes[0].wait()
    except KeyboardInterrupt:
        return
    parser.exit(1, "The broker ended by itself.\n")


if __name__ == "__main__":
    main()
