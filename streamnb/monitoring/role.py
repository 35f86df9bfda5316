"""Which command a process runs, and on which group and topics."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from streamnb.settings import join, kafka

if TYPE_CHECKING:
    from streamnb.settings.load import Settings

Command = Literal["run", "join"]


class Role(NamedTuple):
    command: Command
    group: str  # as in the settings, which a worker and its join share
    topics: dict[str, tuple[str, ...]]  # by their key in the settings

    @classmethod
    def of(cls, command: Command, settings: "Settings") -> Self:
        section = kafka.required(settings.kafka)
        topics: dict[str, tuple[str, ...]] = {
            "unlabelled": section.unlabelled,
            "predictions": section.prediction_topics,
        }
        if command == "run":
            topics["labelled"] = section.labelled
        else:
            late = join.required(settings.join)
            topics |= {"feedback": late.feedback, "output": (late.output,)}
        return cls(command, section.group, topics | {"dead_letters": (section.dead_letters,)})


WORKER = Role("run", "", {})  # of no group in particular
