"""What `streamnb check` looks at: all that the worker will need, tried without disturbing one that is running."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from streamnb.errors import BadEvent, StreamNBError
from streamnb.kafka import apis, clients, topics
from streamnb.kafka.errors import MissingTopics, translate_errors
from streamnb.kafka.internals.writer import Writer
from streamnb.kafka.transactions.transactions import transactional_id
from streamnb.kafka.waiting import retry_brokers
from streamnb.model.model import Model
from streamnb.runtime.lifecycle import Lifecycle, Stopped, T
from streamnb.settings.kafka import KafkaSettings
from streamnb.settings.load import Settings
from streamnb.settings.model import ModelSpec, Text
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.progress import Generation, Progress
from streamnb.snapshots.recovery import Restored, recover
from streamnb.wire.decode.registry import Registry
from streamnb.worker.label_consumer import LabelConsumer, needs_whole_history, read_compacted_topics
from streamnb.worker.resuming import Resumer

TIMEOUT = 12.0  # seconds for each question to the brokers
NEW_PARTITIONS = 6
UNKNOWN_SCHEMA = b"\0\x7f\xff\xff\xff"


class CheckResult(NamedTuple):
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    found: str
    remedy: str = ""


class CheckWarning(StreamNBError):
    """The worker will run, but something may go wrong later."""


class Checks:
    def __init__(self, settings: Settings, *, create_topics: bool) -> None:
        self._settings, self._create_topics = settings, create_topics
        self._feedback = settings.join.feedback if settings.join else ()
        self._restored: Restored | None = None
        self._topics: dict[str, topics.Topic] = {}
        self._created: list[str] = []
        self._lacking: list[str] = []
        self._has_committed = False

    def __iter__(self) -> Iterator[CheckResult]:
        """A check that depends on one that failed is left out."""
        yield (fields := _result("settings", self._fields))
        yield (store := _result("snapshot store", self._store))
        if fields.status == store.status == "ok":
            yield _result("snapshot", self._snapshot)
        if self._settings.registry.url:
            yield _result("schema registry", self._registry)
        if kafka := self._settings.kafka:
            yield from self._cluster(kafka)
        else:
            yield CheckResult(
                "warn", "kafka", "There is no [kafka] section.", "`replay` needs none; add one for `run`."
            )

    def _cluster(self, kafka: KafkaSettings) -> Iterator[CheckResult]:
        yield (brokers := _result("brokers", partial(self._brokers, kafka)))
        if brokers.status == "FAIL":
            return
        names = dict.fromkeys([*kafka.inputs, *self._feedback, *kafka.outputs])
        yield from (found := [_result(f"topic {name}", partial(self._topic, kafka, name)) for name in names])
        yield (group := _result(f"group {kafka.group}", partial(self._group, kafka)))
        yield _result("transactions", partial(self._transactions, kafka))
        if self._restored and all(result.status != "FAIL" for result in [*found, group]):
            yield _result("labelled history", partial(self._history, kafka, self._restored))

    def _fields(self) -> str:
        Model(self._settings.fields, self._settings.model)  # imports the extractors
        return f"{_count(len(self._settings.fields), 'field')}, by the {self._settings.model.method} method"

    def _store(self) -> str:
        store, name = Catalog.of(self._settings).store, f"check-{secrets.token_hex(4)}"
        store.sizes()
        store.write(name, Snapshot(Model({"a": Text()}, ModelSpec()).state()))
        store.delete(name)
        return f"{store.location} can be listed and written"

    def _snapshot(self) -> str:
        self._restored = recover(Catalog.of(self._settings), self._settings)
        source = self._restored.source
        return f"{source.id} fits the settings, with {source.learned:,} events learned" if source else "none yet"

    def _registry(self) -> str:
        with suppress(BadEvent):  # the registry answered that it has no such schema
            Registry(self._settings.registry).read(UNKNOWN_SCHEMA)
        return f"{self._settings.registry.url} answers"

    def _brokers(self, kafka: KafkaSettings) -> str:
        with clients.admin(kafka) as admin:
            count = topics.count_brokers(admin)
            self._lacking = [api for api in apis.OPTIONAL if not apis.offers(admin, api)]
            self._topics = topics.describe(admin, names := {*kafka.inputs, *self._feedback, *kafka.outputs})
            if self._create_topics and (missing := names - self._topics.keys()):
                self._create(admin, kafka, sorted(missing), replication_factor=min(count, 3))
                self._topics = topics.describe(admin, names)
        without = f", without {', '.join(self._lacking)}" if self._lacking else ""
        return f"{_count(count, 'broker')} at {', '.join(kafka.brokers)}{without}"

    def _create(self, admin: Any, kafka: KafkaSettings, names: list[str], replication_factor: int) -> None:
        inputs = [
            self._topics[name].partitions if name in self._topics else NEW_PARTITIONS for name in kafka.unlabelled
        ]
        partitions = {kafka.dead_letters: 1} | dict.fromkeys(kafka.prediction_topics, max([1, *inputs]))
        for name in names:
            settings = {"cleanup.policy": "delete", "min.insync.replicas": str(max(replication_factor - 1, 1))}
            if name in kafka.labelled:
                settings["retention.ms"] = "-1"  # so that the model can always be rebuilt
            spec = {"num_partitions": partitions.get(name, NEW_PARTITIONS), "replication_factor": replication_factor}
            topics.create(admin, name, spec | {"configs": settings})
            self._created.append(name)

    def _topic(self, kafka: KafkaSettings, name: str) -> str:
        if not (topic := self._topics.get(name)):
            raise MissingTopics([name])
        operation = "Read" if name in (*kafka.inputs, *self._feedback) else "Write"
        if not topic.allows(operation.upper()):
            raise StreamNBError(f"This user may not {operation.lower()} it.", f"Grant {operation} on the topic.")
        if topic.is_compacted and name in kafka.labelled:
            problem = "It is compacted, so a replica that has yet to read a label that is removed stops at that gap."
            raise CheckWarning(problem, "Set cleanup.policy=delete, unless no key is ever used twice.")
        if topic.is_compacted and name in kafka.outputs:
            problem = "It is compacted, so an event with no key would stop the worker."
            raise CheckWarning(problem, "Set cleanup.policy=delete, unless every event has a key.")
        expires = {topic.settings.get(f"retention.{unit}", "-1") for unit in ("ms", "bytes")} != {"-1"}
        if expires and name in kafka.labelled:
            problem = "Its labels expire, and after that only a snapshot holds them."
            raise CheckWarning(problem, "Set retention.ms=-1 and retention.bytes=-1 to keep `run --rebuild` possible.")
        if not topic.settings and name in kafka.outputs:
            problem = "Its settings cannot be read, so it is assumed to take records of 1 MB."
            if "DescribeConfigs" in self._lacking:
                raise CheckWarning(
                    problem, "The brokers lack DescribeConfigs, so see that it does, and is not compacted."
                )
            raise CheckWarning(problem, "Grant DescribeConfigs on the topic.")
        layout = f"{_count(topic.partitions, 'partition')}, replication factor {topic.replication_factor}"
        return f"created with {layout}" if name in self._created else layout

    def _group(self, kafka: KafkaSettings) -> str:
        def ask() -> dict[str, Any]:
            with clients.admin(kafka) as admin:
                labelled = [self._topics[name] for name in kafka.labelled if name in self._topics]
                self._has_committed = topics.has_committed(admin, kafka.group, labelled)
                return topics.describe_group(admin, kafka.group)

        members = _with_timeout(lambda lifecycle: retry_brokers(lifecycle, ask), "offsets.topic")["members"]
        if others := {member["client_id"] for member in members if not member["group_instance_id"]}:
            problem = f"Another application is in it: {', '.join(map(ascii, sorted(others)))}."
            raise StreamNBError(problem, "Give streamnb a kafka.group of its own.")
        return "can be joined" if "DescribeGroups" in self._lacking else f"{_count(len(members), 'replica')} running"

    def _transactions(self, kafka: KafkaSettings) -> str:
        def ask() -> None:
            writer = Writer(clients.producer(kafka, transactional_id=transactional_id(kafka, "streamnb-check")))
            try:
                writer.initialise([])
            finally:
                writer.force_close()

        _with_timeout(lambda lifecycle: retry_brokers(lifecycle, ask), "transaction.state.log")
        return f"allowed for ids that start with {transactional_id(kafka, '')}"

    def _history(self, kafka: KafkaSettings, restored: Restored) -> str:
        first_start = restored.first_start and not self._has_committed
        if restored.first_start:
            resumer = Resumer(kafka, Lifecycle(), Catalog.of(self._settings).store, accept_gap=False)
            first_start = first_start and not resumer.has_run()
            if not first_start:
                resumer.require_labels_behind_the_last_answers()
        require_history(kafka, restored.progress, restored.generation, first_start=first_start)
        return "no gap between the model and the topics"


def require_history(
    kafka: KafkaSettings, progress: Progress, generation: Generation, *, first_start: bool = False
) -> None:
    """Raises the Gap that would stop a worker which went on from here."""
    whole = needs_whole_history(progress, generation, first_start=first_start)

    def validate(lifecycle: Lifecycle) -> None:
        with closing(LabelConsumer(kafka, lifecycle, progress, whole_history=whole, accept_gap=False)) as labels:
            while not labels.refresh_topics():
                if lifecycle.stopping:
                    raise Stopped
                lifecycle.wait_for_work()

    with translate_errors():
        _with_timeout(validate, None)
        read_compacted_topics(kafka, Lifecycle(), progress, whole_history=whole)


def _result(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        with translate_errors():
            return CheckResult("ok", subject, check())
    except StreamNBError as error:
        return CheckResult("warn" if isinstance(error, CheckWarning) else "FAIL", subject, error.problem, error.remedy)


def _with_timeout(work: Callable[[Lifecycle], T], internal_topic: str | None) -> T:
    """`internal_topic` is the prefix of the broker's settings for a topic that Kafka must create before it answers."""
    lifecycle = Lifecycle()
    timer = threading.Timer(TIMEOUT, lifecycle.stop)
    timer.start()
    try:
        return work(lifecycle)
    except Stopped:
        hint = f", and that {internal_topic}.replication.factor is no more than their number" if internal_topic else ""
        raise StreamNBError("The brokers did not answer in time.", f"Check that they are all running{hint}.") from None
    finally:
        timer.cancel()


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"
