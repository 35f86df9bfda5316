"""The join's process: the worker's group and transactions, around a router and a matcher."""

import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from kafka import TopicPartition, errors

from streamnb.join import topics
from streamnb.join.matcher import Matcher
from streamnb.join.router import Router
from streamnb.join.state.changelog import FETCHES, Changelog
from streamnb.kafka import clients
from streamnb.kafka.bootstrap import bootstrap
from streamnb.kafka.errors import MissingTopics
from streamnb.kafka.group import Group, Subscription, Turn
from streamnb.kafka.transactions.transactions import Transactions
from streamnb.kafka.waiting import call_with_timeout, retry_brokers
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.outputs import OutputTopics
from streamnb.service.process import prepare_to_serve, report_readiness, running_replica
from streamnb.settings import kafka
from streamnb.settings.join_checks import join_settings
from streamnb.settings.load import Settings
from streamnb.stats import JoinStats

TRIM_EVERY, ASK_FOR_PREDICTIONS_EVERY = 60.0, 30.0  # seconds

log = structlog.get_logger()


class JoinService:
    def __init__(self, settings: Settings, lifecycle: Lifecycle, *, accept_gap: bool = False) -> None:
        self._settings, self._lifecycle, self._accept_gap = settings, lifecycle, accept_gap
        self._join, kafka_config = join_settings(settings), kafka.required(settings.kafka)
        self._names = topics.JoinNames.of(kafka_config.group)
        self._kafka = kafka_config.model_copy(
            update={"group": self._names.group, "client": FETCHES | kafka_config.client}
        )
        self._trim_at = time.monotonic() + TRIM_EVERY
        self._stats = lifecycle.stats.join = JoinStats()

    def run(self) -> None:
        with running_replica(self._kafka) as replica:
            while not self._lifecycle.stopping:
                with ExitStack() as stack:
                    self._open(stack, replica)
                    self._serve()

    def _serve(self) -> None:
        """Labels do not need the predictions. When those are lost or gained, this returns to subscribe anew."""
        ask_at = time.monotonic() + ASK_FOR_PREDICTIONS_EVERY
        try:
            while not self._lifecycle.stopping:
                with self._transactions.around(self._group.poll()) as turn:
                    self._process(turn)
                self._report_state()
                if not self._reads_predictions and time.monotonic() >= ask_at:
                    if self._can_read_predictions():
                        return
                    ask_at = time.monotonic() + ASK_FOR_PREDICTIONS_EVERY
                self._lifecycle.wait_for_work()
        except (MissingTopics, errors.TopicAuthorizationFailedError):
            if not self._reads_predictions or self._can_read_predictions():
                raise

    def _can_read_predictions(self) -> bool:
        """All of their topics or none, since figures that lack one class's answers would mislead."""
        names, stats = self._kafka.prediction_topics, self._lifecycle.stats
        cause = retry_brokers(self._lifecycle, partial(topics.why_unreadable, self._admin, names))
        if cause and cause != stats.no_predictions_cause:
            log.warning("Predictions cannot be read, so served quality is not measured", cause=cause)
        stats.no_predictions_cause = cause
        return cause is None

    def _open(self, stack: ExitStack, replica: str) -> None:
        settings, lifecycle, kafka, names = self._settings, self._lifecycle, self._kafka, self._names
        prepare = partial(topics.prepare, settings=settings, accept_gap=self._accept_gap)
        tombstone_retention = bootstrap(kafka, lifecycle, prepare)
        prepare_to_serve(settings, lifecycle, with_model=False)
        self._admin: Any = retry_brokers(lifecycle, partial(stack.enter_context, clients.admin(kafka)))
        folder = Path(self._join.cache, names.changelog, replica)
        changelog = Changelog(settings, lifecycle, self._admin, folder, tombstone_retention)
        self._changelog = stack.enter_context(closing(changelog))
        self._router = Router(settings, lifecycle, self._admin)
        self._matcher = Matcher(settings, lifecycle.stats, changelog)
        inputs = *kafka.unlabelled, *self._join.feedback, names.by_id
        self._reads_predictions: bool = self._can_read_predictions()
        subscribed = (*inputs, *kafka.prediction_topics) if self._reads_predictions else inputs
        group = Group(kafka, lifecycle, replica, Subscription(subscribed, lossless=() if self._accept_gap else inputs))
        self._group = stack.enter_context(closing(group))
        outputs = names.by_id, names.changelog, self._join.output, kafka.dead_letters
        self._transactions = stack.enter_context(closing(Transactions(kafka, lifecycle, replica, group, outputs)))
        self._outputs = OutputTopics(kafka, lifecycle.stats, self._transactions.max_bytes)

    def _process(self, turn: Turn) -> None:
        group, by_id = self._group, self._names.by_id
        if group.member is None:
            return
        if turn.rewound:
            self._on_assign(turn.rolled_back)
        for partition in self._changelog.restore():
            group.resume(TopicPartition(by_id, partition))
        max_bytes = min(map(self._transactions.max_bytes, (by_id, self._names.changelog, self._join.output)))
        for fetched in turn.fetched:
            if fetched.records.topic != by_id:
                self._router.route(fetched, turn, self._outputs, max_bytes)
        self._router.send_watermarks(group.positions, turn)
        messages = [each for each in turn.fetched if each.records.topic == by_id]
        self._matcher.match(messages, turn, self._outputs, max_bytes)
        if time.monotonic() >= self._trim_at:
            turn.after_commit.append(self._trim)

    def _on_assign(self, rolled_back: set[TopicPartition]) -> None:
        """Routing goes on at once, but a partition's messages wait until its cache has caught up."""
        owned = self._by_id_positions()
        for partition, position in owned.items():
            self._group.pause(partition, position)
        self._changelog.on_assign(
            [p.partition for p in owned], rolled_back=[p.partition for p in owned if p in rolled_back]
        )
        self._router.rewind()
        self._matcher.rewind()

    def _trim(self) -> None:
        """Delete the by-id messages whose offsets are committed, since their effects are in the changelog."""
        self._trim_at = time.monotonic() + TRIM_EVERY
        if positions := self._by_id_positions():
            try:
                call_with_timeout(self._lifecycle, partial(self._admin.delete_records, positions), timeout=10)
            except errors.KafkaError as error:
                log.warning("A topic cannot be trimmed; grant Delete on it", topic=self._names.by_id, cause=str(error))

    def _by_id_positions(self) -> dict[TopicPartition, int]:
        return {p: offset for p, offset in self._group.positions.items() if p.topic == self._names.by_id}

    def _report_state(self) -> None:
        stats, group = self._lifecycle.stats, self._group
        stats.labelled_lag = group.lag((*self._join.feedback, self._names.by_id))
        stats.unlabelled_lag = group.lag((*self._kafka.unlabelled, *self._kafka.prediction_topics))
        caches = self._changelog.caches.values()
        self._stats.waiting_events = sum(cache.waiting.events for cache in caches)
        self._stats.waiting_labels = sum(cache.waiting.labels for cache in caches)
        if not group.member:
            report_readiness(self._lifecycle, None, "the group")
        else:
            waiting_for = "the changelog to be read" if self._changelog.restoring else None
            report_readiness(self._lifecycle, group.outage, waiting_for)
