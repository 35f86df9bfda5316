"""Sorts the client's errors into retriable ones and fatal ones, and gives each fatal one its cause and remedy."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from kafka import errors

from streamnb.errors import StreamNBError

PROTOCOL_REMEDY = "Set security_protocol in [kafka.client] to what that listener uses: SSL, SASL_SSL or SASL_PLAINTEXT."
CHECK = "`streamnb check` lists every permission that is missing."


class MissingTopics(StreamNBError):
    def __init__(self, topics: list[str]) -> None:
        super().__init__(
            f"There is no topic named {_quoted(topics)}.",
            "Correct the name in [kafka], or run `streamnb check --create-topics`.",
        )


class Gap(StreamNBError):
    """The log no longer holds events that are needed, or has lost some that were used."""

    def raise_unless(self, *, accepted: bool) -> None:
        if not accepted:
            raise self
        structlog.get_logger().warning("Going on after a gap", gap=self.problem)


class IssuerRefusal(errors.KafkaError):  # type: ignore[misc]
    """An OAuth issuer will give no token. It holds the problem and the remedy, and passes through the client."""


class IssuerUnavailable(errors.KafkaConnectionError):  # type: ignore[misc]
    """An OAuth issuer gave no token, but may do so later."""


def is_retriable(error: BaseException) -> bool:
    """Whether trying again may help."""
    return isinstance(error, errors.KafkaError) and fatal_error(error) is None


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise the client's errors as StreamNBErrors."""
    try:
        yield
    except IssuerUnavailable as error:
        raise StreamNBError(error.args[0], "Check its URL in [kafka.client], and that it is running.") from None
    except errors.KafkaError as error:
        unreachable = f"Kafka did not answer: {error}.", "Check kafka.brokers, and that the brokers are running."
        raise fatal_error(error) or (wrong_protocol() if hung_up(error) else StreamNBError(*unreachable)) from None


def fatal_error(error: BaseException | None) -> StreamNBError | None:
    """The cause and remedy of an error that waiting will not mend."""
    match error:
        case errors.TopicAuthorizationFailedError(args=[topics, *_]):
            return denied(f"the topic {_quoted([topics] if isinstance(topics, str) else sorted(topics))}")
        case errors.GroupAuthorizationFailedError():
            return denied("the consumer group", "Read on the group")
        case errors.TransactionalIdAuthorizationFailedError():
            return denied("the transactional id", "Write on the transactional ids that start with the group's name")
        case errors.AuthorizationError():
            return denied(f"a resource ({error})")
        case IssuerRefusal(args=[problem, remedy]):
            return StreamNBError(problem, remedy)
        case errors.SaslAuthenticationFailedError() if re.search("invalid_token|insufficient_scope", str(error)):
            return StreamNBError(
                "The broker refused the OAuth token.",
                "Check that it trusts this issuer, and that sasl_oauthbearer_scope gives the audience that it expects.",
            )
        case errors.SaslAuthenticationFailedError() if "Access denied" in str(error):  # Amazon MSK's words
            return StreamNBError("The broker refused the AWS identity.", "Allow it kafka-cluster:Connect in IAM.")
        case errors.SaslAuthenticationFailedError():
            return StreamNBError(
                "The broker refused the user name or password.",
                "Check sasl_plain_username, sasl_plain_password and sasl_mechanism in [kafka.client].",
            )
        case errors.UnsupportedSaslMechanismError():
            return StreamNBError(
                "The broker does not offer this SASL mechanism.",
                "Set sasl_mechanism in [kafka.client] to one it does, such as PLAIN or SCRAM-SHA-512.",
            )
        case errors.IllegalSaslStateError():
            return StreamNBError("The broker does not expect SASL on this port.", PROTOCOL_REMEDY)
        case errors.InvalidReceiveError():
            return StreamNBError("What answers at the broker's address is TLS, or not Kafka.", PROTOCOL_REMEDY)
        case ssl.SSLCertVerificationError():
            return StreamNBError(
                f"The broker's certificate is not trusted: {error.verify_message}",
                "Set ssl_cafile in [kafka.client] to the authority that signed it, and use a name that it holds.",
            )
        case ssl.SSLError() if "ALERT" in str(getattr(error, "reason", "")):
            return StreamNBError(
                f"The broker refused the TLS connection ({error.reason}).",
                "If it asks for a client certificate, set ssl_certfile and ssl_keyfile to one that it trusts.",
            )
        case errors.FencedInstanceIdError():
            return StreamNBError(
                "Another process has joined the group under this replica's name.",
                "Give each machine its own kafka.replica, or its own host name.",
            )
        case errors.InvalidRecordError() | errors.InvalidTimestampError() | errors.PolicyViolationError():
            return StreamNBError(
                f"An output topic refused a record: {error}.",
                "A compacted topic needs every event to have a key, and the broker's clock must agree with this one.",
            )
        case errors.InconsistentGroupProtocolError() | errors.GroupMaxSizeReachedError() | errors.InvalidGroupIdError():
            return StreamNBError(f"The group cannot be joined: {error}.", "Give streamnb a kafka.group of its own.")
        case errors.InvalidSessionTimeoutError():
            return _out_of_bounds("session_timeout_ms")
        case errors.UnsupportedVersionError():
            return StreamNBError(f"The brokers are too old: {error}.", "streamnb needs Kafka 2.5 or later.")
        case errors.KafkaError() if "InvalidTransactionTimeout" in str(error):  # the client keeps only its text
            return _out_of_bounds("transaction_timeout_ms")
        case errors.KafkaConnectionError():
            return fatal_error(error.__cause__ or error.__context__)
    return None


def hung_up(error: BaseException | None) -> bool:
    """Whether something took the connection and closed it, as a broker does to a client of another protocol."""
    if isinstance(error, errors.KafkaConnectionError):
        return hung_up(error.__cause__ or error.__context__)
    return isinstance(error, ConnectionResetError | BrokenPipeError | ssl.SSLError)


def wrong_protocol() -> StreamNBError:
    return StreamNBError(
        "The broker closes each connection. It may expect SASL, TLS or a client certificate, or not expect TLS.",
        PROTOCOL_REMEDY,
    )


def denied(what: str, grant: str = "Read on the input topics and Write on the output topics") -> StreamNBError:
    return StreamNBError(f"Kafka denied access to {what}.", f"Grant this user {grant}. {CHECK}")


def _out_of_bounds(setting: str) -> StreamNBError:
    return StreamNBError(f"The brokers do not allow this {setting}.", "Set it in [kafka.client], within their bounds.")


def _quoted(names: list[str]) -> str:
    return " or ".join(f'"{name}"' for name in names)
