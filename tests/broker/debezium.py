"""A real PostgreSQL on loopback, and real Debezium in Kafka Connect, which copies its changes to topics."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.broker.local import CACHE, SMALL_JVM, fetch_jars
from tests.ports import free_ports
from tests.programs import output_of, program, running
from tests.waiting import eventually

VERSION, CONNECT_VERSION = "3.3.1.Final", "4.1.0"
JARS = CACHE / f"debezium-{VERSION}"


class Postgres:
    def __init__(self, port):
        self.port = port

    def run(self, *statements):
        """Each is a transaction of its own."""
        login = ["--no-psqlrc", "--host=127.0.0.1", f"--port={self.port}", "--username=postgres"]
        return output_of("psql", *login, "--tuples-only", "--set=ON_ERROR_STOP=1", stdin=";\n".join(statements))


@contextmanager
def postgres():
    """PostgreSQL refuses to run as root, so root runs it as nobody, in a folder that nobody can reach."""
    user = "nobody" if os.geteuid() == 0 else None
    initdb, server = (Path(program(name)).resolve() for name in ("initdb", "postgres"))
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "data"]
        subprocess.run(setup, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        [port] = free_ports(1)
        settings = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        process = subprocess.Popen([server, "-D", "data", "--wal_level=logical", *settings], cwd=folder, user=user)
        try:
            database = Postgres(port)
            eventually(lambda: database.run("SELECT 1"), ignoring=AssertionError)
            yield database
        finally:
            process.send_signal(signal.SIGQUIT)  # it ends its own children, and waits for no client
            process.wait()


@contextmanager
def debezium(database, brokers, prefix, folder):
    """Each table's changes go to the topic PREFIX.public.TABLE, as JSON. It yields once the snapshot is done."""
    if not JARS.is_dir():
        program("mvn")
    connect = ("org.apache.kafka", "connect-runtime", CONNECT_VERSION)
    fetch_jars(JARS, connect, ("io.debezium", "debezium-connector-postgres", VERSION))
    worker = {
        "bootstrap.servers": ",".join(brokers),
        "listeners": f"http://127.0.0.1:{free_ports(1)[0]}",
        "offset.storage.file.filename": folder / "offsets",
        "plugin.discovery": "service_load",  # scanning every jar takes many seconds
    }
    for part in ("key", "value"):
        worker[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        worker[f"{part}.converter.schemas.enable"] = "false"
    connector = {
        "name": prefix,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": database.port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "topic.prefix": prefix,
        "poll.interval.ms": 50,
    }
    files, log = [folder / "worker.properties", folder / "connector.properties"], folder / "connect.log"
    for file, settings in zip(files, (worker, connector), strict=True):
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    command = [*SMALL_JVM, "-cp", f"{JARS}/*", "org.apache.kafka.connect.cli.ConnectStandalone", *files]
    with running("java", *command, log=log) as process:

        def is_streaming():
            assert process.poll() is None, log.read_text()[-3000:]
            return "Processing messages" in log.read_text()

        eventually(is_streaming, 180, lambda: log.read_text()[-3000:])
        yield
