"""Starts each contender on a job, as a process of its own, and stops it cleanly."""

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import orjson
import psutil

from benchmarks.broker.job import Job
from benchmarks.plan import KAFKA_STREAMS, STREAMNB, Plan

ROOT = Path(__file__).parents[2]
JAVA_PROJECT = ROOT / "benchmarks" / "peers" / "kafka-streams"
JVM = ("-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # idle pools spin, which would count as a peer's CPU


class Workers(ExitStack):
    """One JVM serves all of Kafka Streams' jobs, so that what its JIT has compiled is kept."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._scratch = plan.scratch
        self._jvm: psutil.Popen | None = None

    def is_cold(self, contender: str) -> bool:
        return contender == KAFKA_STREAMS and self._jvm is None

    @contextmanager
    def working(self, contender: str, job: Job, listen: str = "off") -> Iterator[psutil.Process]:
        if contender == KAFKA_STREAMS:
            jvm = self._jvm = self._jvm or self._start_jvm()
            _tell(jvm, _java_job(job))
            yield jvm
            _tell(jvm, {})
        else:
            command = _streamnb(job, listen) if contender == STREAMNB else _python_peer(contender, job)
            with _process(command) as process:
                yield process

    def _start_jvm(self) -> psutil.Popen:
        project = self._scratch / JAVA_PROJECT.name
        if not project.exists():
            shutil.copytree(JAVA_PROJECT, project)
            _build(project, "mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies")
            _build(project, "javac", "-cp", "target/dependency/*", *project.glob("*.java"))
        command = ["java", *JVM, "-cp", f"{project}:{project}/target/dependency/*", "Worker"]
        return self.enter_context(_process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))


def _streamnb(job: Job, listen: str) -> list[Any]:
    kafka = {
        "brokers": [job.brokers],
        "group": job.name,
        "labelled": [job.history, job.events] if job.label_every else [job.history],
        "unlabelled": [] if job.label_every == 1 else [job.events],
        "predictions": job.predictions,
        "dead_letters": job.dead_letters,
    }
    snapshots = {"every": "2s"} if job.live else {}  # so that a short measurement of latency meets some
    text = job.stream.settings(kafka=kafka, snapshots=snapshots, monitoring={"listen": listen, "log_level": "warning"})
    (settings := job.folder / "streamnb.toml").write_text(text, encoding="utf-8")
    return [sys.executable, "-m", "streamnb", "run", "-c", settings]


def _python_peer(name: str, job: Job) -> list[Any]:
    (job_file := job.folder / "job.pickle").write_bytes(pickle.dumps(job))
    return [sys.executable, "-m", "benchmarks.peers.consumer", name, job_file]


def _build(project: Path, *command: Any) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"Kafka Streams needs {command[0]}. Install a JDK and Maven, or choose other --peers.")
    if (done := subprocess.run(command, cwd=project, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def _java_job(job: Job) -> dict[str, Any]:
    (history := job.folder / "history.jsonl").write_bytes(b"\n".join(map(orjson.dumps, job.stream.history)))
    places = {"brokers": job.brokers, "events": job.events, "predictions": job.predictions, "folder": str(job.folder)}
    return places | {"name": job.name, "fields": job.stream.fields, "history": str(history), "live": job.live}


def _tell(jvm: psutil.Popen, job: dict[str, Any]) -> None:
    """The JVM stops its job, starts the one given unless it is empty, and then answers."""
    jvm.stdin.write(orjson.dumps(job) + b"\n")
    jvm.stdin.flush()
    if not jvm.stdout.readline():
        raise RuntimeError("The Kafka Streams worker has ended.")


@contextmanager
def _process(command: list[Any], **pipes: Any) -> Iterator[psutil.Popen]:
    with psutil.Popen(command, cwd=ROOT, env=os.environ | ONE_THREAD, **pipes) as process:
        try:
            yield process
            if process.poll() is None:
                process.terminate()
            process.wait(60)
        finally:
            if process.poll() is None:
                process.kill()
