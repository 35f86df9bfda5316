"""What can go wrong, in terms a user can act on: every error names its cause and its remedy."""

from enum import StrEnum
from typing import NamedTuple, Self


class StreamNBError(Exception):
    """An expected failure. Commands print it without a traceback."""

    exit_status = 1

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem}\n{self.remedy}"


class SettingsError(StreamNBError):
    """The settings are wrong, or do not fit the state they are used with."""

    exit_status = 2


class Cause(StrEnum):
    """Why an event cannot be used. The values appear in dead letters and as metric labels."""

    MALFORMED = "malformed"
    WRONG_TYPE = "wrong_type"
    UNDECLARED_VALUE = "undeclared_value"
    UNDECLARED_LABEL = "undeclared_label"
    PAST_LIMIT = "past_limit"
    NO_FIELDS = "no_fields"
    NO_LABEL = "no_label"
    NO_TENANT = "no_tenant"
    EXTRACTOR_FAILED = "extractor_failed"
    REFUSED_CORRECTION = "refused_correction"
    UNMATCHED_LABEL = "unmatched_label"


class BadEvent(StreamNBError, ValueError):
    """An event that cannot be used. Nothing is learned from it, and its neighbours are unaffected."""

    def __init__(self, cause: Cause, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.args = (cause, problem, remedy)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


class Problem(NamedTuple):
    """What a BadEvent says, as a plain value that is safe to keep.

    An exception refers to the one that caused it and to their stack frames, and through them to a whole fetch.
    """

    cause: Cause
    problem: str
    remedy: str

    @classmethod
    def of(cls, error: BadEvent) -> Self:
        return cls(error.cause, error.problem, error.remedy)

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"
