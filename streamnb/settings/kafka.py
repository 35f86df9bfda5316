"""The [kafka] settings: where the brokers are, which topics to read and write, and what to tell the client."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from streamnb.errors import SettingsError
from streamnb.settings.model import Section, Value
from streamnb.values import fold

# Client settings that streamnb must choose itself, and why.
RESERVED = {
    "bootstrap_servers": "set kafka.brokers instead",
    "group_id": "set kafka.group instead",
    "group_instance_id": "set kafka.replica instead",
    "transactional_id": "set kafka.replica instead",
    "auto_offset_reset": "it would skip events in silence; kafka.start says where a new group starts",
    "enable_auto_commit": "offsets are committed with their predictions, in one transaction",
    "isolation_level": "aborted events must not be learned or predicted",
    "enable_idempotence": "transactions need it",
    "acks": "a prediction must reach every in-sync replica",
    "retries": "transactions need retries",
    "max_in_flight_requests_per_connection": "transactions limit it",
    "allow_auto_create_topics": "a mistyped topic would be created, and stay empty",
    "enable_incremental_fetch_sessions": "each reply must say where every partition ends",
    "api_version": "older requests would let an evicted replica commit",
    "check_crcs": "a damaged batch must not be learned",
    "max_poll_records": "fetches are read whole; set max_partition_fetch_bytes instead",
    "ssl_crlfile": "kafka-python cannot load revocation lists",
    **dict.fromkeys(
        ["key_deserializer", "value_deserializer", "key_serializer", "value_serializer", "partitioner"],
        "streamnb reads and writes whole batches itself",
    ),
}


def _listed(value: object) -> object:
    """One string may stand for a list, with commas between its items."""
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _address(broker: str) -> str:
    host, colon, port = broker.rpartition(":")
    if "/" in broker or (colon and not broker.endswith("]") and not (host and port.isdecimal() and int(port) < 65536)):
        raise ValueError('should be a host and a port, such as "localhost:9092"')
    return broker


def _name(name: str) -> str:
    if not (name.isascii() and name.translate(str.maketrans("._-", "xxx")).isalnum()) or name in (".", ".."):
        raise ValueError("should hold only letters, digits, '.', '_' and '-'")
    return name


TopicName = Annotated[str, Field(max_length=249), AfterValidator(_name)]
TopicNames = Annotated[
    tuple[TopicName, ...], BeforeValidator(_listed), AfterValidator(lambda all: tuple(dict.fromkeys(all)))
]
Broker = Annotated[str, Field(min_length=1), AfterValidator(_address)]


class KafkaSettings(Section):
    brokers: Annotated[tuple[Broker, ...], BeforeValidator(_listed), Field(min_length=1)]
    group: Annotated[str, Field(min_length=1, max_length=200)]
    labelled: TopicNames = ()
    unlabelled: TopicNames = ()
    predictions: TopicName
    routes: dict[Value, TopicName] = Field(default={})  # by class: where its predictions go instead
    abstentions: TopicName | None = None
    dead_letters: TopicName = ""  # filled in from `predictions`
    start: Literal["earliest", "latest"] = "earliest"
    replica: Annotated[str, Field(max_length=200), AfterValidator(_name)] | None = None  # default: the host's name
    client: dict[str, str | bool | int | float] = Field(default={}, repr=False)  # may hold passwords

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.labelled + self.unlabelled))

    @property
    def routed_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, [*self.routes.values(), self.abstentions])))

    @property
    def prediction_topics(self) -> tuple[str, ...]:
        """Every topic that a prediction may go to."""
        return tuple(dict.fromkeys([self.predictions, *self.routed_topics]))

    @property
    def outputs(self) -> tuple[str, ...]:
        return *self.prediction_topics, self.dead_letters

    @model_validator(mode="before")
    @classmethod
    def _name_dead_letters(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("predictions"), str):
            return {"dead_letters": given["predictions"] + ".dead-letters", **given}
        return given

    @field_validator("routes")
    @classmethod
    def _one_route_for_each_class(cls, routes: dict[str, str]) -> dict[str, str]:
        if len(set(map(fold, routes))) < len(routes):
            raise ValueError("names one class twice, since letter case does not tell labels apart")
        return routes

    @field_validator("client")
    @classmethod
    def _keep_promises(cls, client: dict[str, Any]) -> dict[str, Any]:
        # Java's and librdkafka's names have dots where kafka-python's have underscores.
        client = {name.lower().replace(".", "_"): value for name, value in client.items()}
        for name in client:
            if name in RESERVED:
                raise ValueError(f"{name} cannot be set: {RESERVED[name]}")
        return client

    @model_validator(mode="after")
    def _topics_agree(self) -> Self:
        if not self.inputs:
            raise ValueError("name at least one topic in labelled or unlabelled")
        for topic in self.outputs:
            if topic in self.inputs:
                raise ValueError(f'"{topic}" is both an input and an output, so the worker would read its own records')
        if self.dead_letters in self.routed_topics:
            raise ValueError(f'"{self.dead_letters}" is for dead letters; give routes and abstentions other topics')
        return self


def required(kafka: KafkaSettings | None) -> KafkaSettings:
    if kafka is None:
        raise SettingsError(
            "The settings have no [kafka] section.",
            "Add one with brokers, group, labelled, unlabelled and predictions, or try `streamnb demo`.",
        )
    return kafka
