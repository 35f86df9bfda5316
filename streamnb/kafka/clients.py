"""Makes Kafka clients: streamnb's defaults, then the user's [kafka.client], then what exactly once depends on."""

import difflib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from streamnb.errors import SettingsError
from streamnb.kafka import apis, logins, oauth
from streamnb.kafka.internals.connections import construct
from streamnb.settings.kafka import KafkaSettings

DEFAULTS = {
    "client_id": "streamnb",
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 5_000,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 5_000,  # how soon new partitions are noticed
    "session_timeout_ms": 10_000,  # how long a dead replica's partitions wait, if it does not come back
    "heartbeat_interval_ms": 1_000,
    "transaction_timeout_ms": 10_000,  # how long a dead replica's transaction holds up readers
    "max_partition_fetch_bytes": 4 << 20,
    "fetch_max_bytes": 12 << 20,
    "max_request_size": 8 << 20,
}
REQUIRED = {
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "enable_incremental_fetch_sessions": False,  # every reply then says where every partition ends
}
KNOWN = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
KNOWN |= dict.fromkeys(oauth.SETTINGS)
CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"),
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
}
OBJECT_SETTINGS = ("ssl_context", "sasl_oauth_token_provider")  # they take a Python object, but default to None


def consumer(kafka: KafkaSettings, **options: Any) -> Any:
    return _connect(KafkaConsumer, kafka, **options)


def producer(kafka: KafkaSettings, **options: Any) -> Any:
    # A transaction that follows another closely is told to retry, so this pause is part of a prediction's latency.
    return _connect(KafkaProducer, kafka, {"retry_backoff_ms": 5, "max_block_ms": 15_000}, **options)


@contextmanager
def admin(kafka: KafkaSettings) -> Iterator[Any]:
    with _connect(KafkaAdminClient, kafka) as client:
        apis.require(client)
        yield client


def client_options(kafka: KafkaSettings) -> dict[str, Any]:
    """[kafka.client], checked, with each value of the type that the client expects."""
    options = {name: _typed(name, value) for name, value in kafka.client.items()}
    protocol = options.get("security_protocol", "PLAINTEXT")
    for part in ("SSL", "SASL"):
        unused = [name for name in options if name.startswith(part.lower() + "_") and part not in protocol]
        if unused:
            fitting = " or ".join(choice for choice in CHOICES["security_protocol"] if part in choice)
            raise SettingsError(
                f"kafka.client.{unused[0]} has no effect while security_protocol is {protocol}.",
                f"Set kafka.client.security_protocol to {fitting}.",
            )
    needed = ["sasl_mechanism"] if "SASL" in protocol else []
    if options.get("sasl_mechanism", "").startswith(("PLAIN", "SCRAM")):
        needed += ["sasl_plain_username", "sasl_plain_password"]
    if options.get("sasl_mechanism") == "OAUTHBEARER":
        needed += oauth.NEEDED
    for name in needed:
        if name not in options:
            raise SettingsError(
                f"SASL needs kafka.client.{name}.", f"Set it, or STREAMNB_KAFKA__CLIENT__{name.upper()}."
            )
    _load_certificates(options)
    logins.check(options)
    return options


def _connect(kind: Any, kafka: KafkaSettings, defaults: dict[str, Any] | None = None, **options: Any) -> Any:
    chosen = DEFAULTS | (defaults or {}) | client_options(kafka) | REQUIRED | options
    chosen |= logins.prepare(chosen)
    chosen = {name: value for name, value in chosen.items() if name in kind.DEFAULT_CONFIG}
    try:
        return construct(kind, chosen | {"bootstrap_servers": list(kafka.brokers)})
    except (errors.KafkaConfigurationError, ValueError) as error:
        raise SettingsError(f"The client refuses its settings: {error}", "Correct them in [kafka.client].") from None


def _typed(name: str, value: str | bool | float) -> Any:
    """Values from the environment are all text. No message shows a value, since it may be a password."""
    where, text = f"kafka.client.{name}", str(value)
    if name not in KNOWN:
        nearest = difflib.get_close_matches(name, KNOWN, 1, 0.5)
        hint = f'Did you mean "{nearest[0]}"?' if nearest else "Use the names of kafka-python's settings."
        raise SettingsError(f"{where} is not a setting of the client.", hint)
    default = KNOWN[name]
    if name in OBJECT_SETTINGS or not isinstance(default, str | int | float | None):
        raise SettingsError(f"{where} takes a Python object, which settings cannot hold.", "Remove it.")
    try:
        if name in CHOICES:
            expected = "one of " + ", ".join(CHOICES[name])
            return {choice.lower(): choice for choice in CHOICES[name]}[text.lower()]
        if name == "api_version":
            expected = 'a version, such as "3.9"'
            return tuple(map(int, text.split(".")))
        if isinstance(default, bool):
            expected = "true or false"
            return {"true": True, "false": False}[text.lower()]
        expected = "a whole number"
        return int(text) if isinstance(default, int | float) or name.endswith("_bytes") else text
    except (KeyError, ValueError):
        raise SettingsError(f"{where} has a value that the client cannot use.", f"Make it {expected}.") from None


def _load_certificates(options: dict[str, Any]) -> None:
    """Fail early on a bad file. The client would load it for each connection, and report that the broker is down."""
    context, names = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_cafile"
    try:
        if "ssl_cafile" in options:
            context.load_verify_locations(options["ssl_cafile"])
        names = "ssl_certfile with ssl_keyfile and ssl_password"
        if "ssl_certfile" in options:
            context.load_cert_chain(
                options["ssl_certfile"], options.get("ssl_keyfile"), options.get("ssl_password", "")
            )
    except OSError as error:
        raise SettingsError(f"kafka.client.{names} cannot be loaded: {error}.", "Name readable PEM files.") from None
