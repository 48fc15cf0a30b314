"""The online loop. Each round reads the log, fits the head, asks the gate, saves, and then trains the backbone."""

import math
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import torch

from ..core import metrics
from ..core.clusters import read_clusters
from ..core.database import lock_beside, try_lock
from ..core.embedder import Embedder
from ..core.erasures import Erasures
from ..core.errors import PasserbyError
from ..core.identities import Identities
from ..core.log import BrokerAway, Log, Topic
from ..core.models import Models, base_model
from ..core.progress import SILENT, Progress
from ..core.records import Cluster, Verdict, digest
from ..core.settings import Settings
from ..core.workers import patiently
from .augment import with_second_views
from .checkpoint import Checkpoint, Standing
from .devices import Team
from .gate import MIN_QUESTIONS, Gate, HeldBackExam, ProbeExam, hold_back, hold_back_people
from .labelled import load_labelled
from .learner import Learner
from .lesson import Lesson
from .material import Material
from .schedule import Schedule

IDLE_SECONDS = 2.0
GROWTH_FOR_A_ROUND = 0.02  # of the pool's crops
REFUSALS_BEFORE_RETREAT = 5
VERDICTS_IN_LOG = 500  # for the page's learning curve


@dataclass
class TrainingReport:
    model: str = ""
    clusters_read: int = 0
    clusters_unread: int = 0
    pool: int = 0
    backbone_steps: int = 0
    published: list[str] = field(default_factory=list)
    refused: int = 0


def train(
    log: Log,
    settings: Settings,
    *,
    once: bool = False,
    deadline: float = math.inf,
    stop: threading.Event | None = None,
    progress: Progress = SILENT,
) -> TrainingReport | None:
    """Learn until `stop` is set or `deadline` (by time.monotonic) is near; with `once`, also when the log is learnt.

    Under torchrun, every process but the first only helps with the backbone, and returns None.
    """
    with closing(Team(settings)) as team:
        if team.rank:
            from .tuner import Tuner

            return Tuner.follow(settings, team)
        lock = lock_beside(settings.data / "trainer")
        if not try_lock(lock):
            raise PasserbyError(f"Another trainer is using {settings.data}. Stop it, or give this one its own --data.")
        try:
            with closing(Checkpoint(settings.data)) as checkpoint:
                schedule = Schedule(once, deadline, stop or threading.Event())
                report = _Trainer(log, settings, team, checkpoint, schedule, progress).run()
            team.from_leader(None)
            return report
        finally:
            lock.release()


class _Trainer:
    def __init__(
        self, log: Log, settings: Settings, team: Team, checkpoint: Checkpoint, schedule: Schedule, progress: Progress
    ) -> None:
        self._log, self._settings, self._team = log, settings, team
        self._checkpoint, self._schedule, self._progress = checkpoint, schedule, progress
        torch.manual_seed(settings.seed)
        self._models, self._report = Models(log, settings), TrainingReport()
        self._labelled, self._probe = load_labelled(settings.labelled), load_labelled(settings.probe)
        self._taught = self._labelled
        self._base = self._best = base_model(settings)
        self._pool = checkpoint.pool(settings.pool_clusters)
        self._standing = checkpoint.standing() or Standing(settings.architecture, 0)
        self._gate: Gate | None = None
        self._refusals, self._said = 0, ""
        weights = checkpoint.weights()
        if self._standing.architecture != settings.architecture:
            if weights and self._standing.lineage == self._models.versions().choice.resets:
                raise PasserbyError(
                    f"{settings.data} has learnt on another model ({self._standing.architecture}). "
                    "Use those settings, or start again with `passerby models reset`."
                )
            self._start_again(self._standing.lineage)
        else:
            self._learner = Learner(settings, team, self._base, weights)
        if (recipe := digest(settings.recipe, self._labelled, self._probe)) != self._standing.recipe:
            self._standing.recipe = recipe
            self._earn(self._crops())

    def run(self) -> TrainingReport:
        schedule = self._schedule
        while not schedule.stop.is_set():
            worked = self._round() if schedule.once else patiently(self._round, "Training", schedule.stop)
            if not (worked and self._learner.unjudged) and (
                not schedule.fits_a_round() or (schedule.once and not worked)
            ):
                break
            if not worked:
                schedule.stop.wait(IDLE_SECONDS)
        self._save()
        return replace(
            self._report,
            model=self._models.versions().served,
            clusters_read=self._standing.clusters_read,
            clusters_unread=self._log.lag(Topic.CLUSTERS, self._standing.position),
            pool=len(self._pool.members),
            backbone_steps=self._learner.steps,
        )

    def _round(self) -> bool:
        """Returns whether there was anything to do."""
        if (resets := self._models.versions().choice.resets) != self._standing.lineage:
            self._start_again(resets)
        self._read_log()
        standing, crops = self._standing, self._crops()
        news = standing.unlearnt_crops > (0 if self._schedule.once else GROWTH_FOR_A_ROUND * crops)
        if not (news or self._learner.unjudged or self._backbone_is_due()):
            if self._pool.changed:
                self._save()
            return False

        began = time.monotonic()
        learnt, held, standing.held_below = hold_back(self._pool.clusters, standing.held_below)
        self._gate = self._gate or self._make_gate(HeldBackExam(held, learnt, self._settings.cluster_gap_seconds))
        if self._gate is None or not (learnt or self._labelled.jpegs):
            self._say_once(
                "Too little to learn from yet. It takes a dozen or so tracks, "
                f"seen together or {self._settings.cluster_gap_seconds:g} s apart on one camera."
            )
            standing.unlearnt_crops, standing.owed_crops, self._learner.unjudged = 0, 0, False
            self._save()
            return False
        learnt = with_second_views(learnt, self._settings.crop_gap_seconds)
        material = Material(learnt, self._taught, self._settings.cluster_gap_seconds, self._identities(learnt))
        fitted = self._learner.fit_head(learnt, material, self._schedule.in_time)
        if fitted is None:
            standing.unlearnt_crops = 0
            self._retreat("Training diverged; lower learning_rate")
            return True
        verdict = self._offer(self._gate, fitted[0])
        self._learner.unjudged = False
        if self._schedule.in_time():  # a head that was cut short is fitted again by the next run
            standing.unlearnt_crops = 0
        self._save(verdict)
        self._schedule.closing_seconds = time.monotonic() - began + self._learner.early_embedding_seconds()
        if self._refusals >= REFUSALS_BEFORE_RETREAT and self._learner.has_strayed:
            self._retreat(f"The gate refused {self._refusals} candidates in a row")
        elif self._backbone_is_due() and self._schedule.fits_a_round():
            self._train_backbone(fitted[1])
        return True

    def _read_log(self) -> None:
        """At most a poolful, so that a long backlog is learnt from in order and not just sampled."""
        standing, read, until = self._standing, 0, self._schedule.reading_deadline()
        while read < self._pool.capacity and time.monotonic() < until and not self._schedule.stop.is_set():
            arrivals, standing.position = read_clusters(
                self._log, standing.position, "trainer", min(256, self._pool.capacity)
            )
            if not arrivals:
                break
            added = self._pool.add(arrivals)
            self._learner.embed(added, again=True)
            self._earn(sum(len(cluster.crops) for cluster in added))
            read, standing.clusters_read = read + len(arrivals), standing.clusters_read + len(arrivals)
            self._progress.update("Training", *self._schedule.shown())
        self._drop_erased()
        self._pool.trim(self._log.expire())
        if self._pool.changed:
            self._gate = None
            self._learner.keep_only(self._pool.members)
        metrics.POOL_CLUSTERS.set(len(self._pool.members))

    def _drop_erased(self) -> None:
        if self._pool.drop_erased(Erasures.of(self._log)):
            self._gate = None

    def _identities(self, clusters: list[Cluster]) -> dict[str, str]:
        with closing(Identities(self._settings.data)) as identities:
            identities.follow(self._log)
            return identities.of(cluster.id for cluster in clusters)

    def _make_gate(self, exam: HeldBackExam) -> Gate | None:
        exams = [exam] if exam.questions >= MIN_QUESTIONS else []
        self._taught, probe = self._labelled, self._probe
        if not (exams or probe.jpegs):
            self._taught, probe = hold_back_people(self._labelled)
        probes = [ProbeExam(probe)] if probe.jpegs else []
        return Gate([*exams, *probes]) if exams or probes else None

    def _offer(self, gate: Gate, candidate: Embedder) -> Verdict:
        newest = next(reversed(self._models.versions().kept), self._base.name)
        if newest != self._best.name:
            try:
                self._best = self._models.load(newest, reuse=candidate)
            except PasserbyError:  # damaged, and perhaps rolled back for that
                self._best = self._models.load()
        verdict = gate.judge(candidate, [self._best, self._base])
        if verdict.passed:
            version = self._models.publish(candidate, self._standing.lineage, len(self._pool.members), verdict.scores)
            gate.rename(candidate, version.name)
            self._learner.mark_good()
            self._best, self._refusals = replace(candidate, name=version.name), 0
            self._report.published = [*self._report.published[-999:], version.name]
            scores = ", ".join(f"{name} {score:.3f}" for name, score in verdict.scores.items())
            self._progress.say(f"Published model {version.name} ({scores}).")
        else:
            self._refusals, self._report.refused = self._refusals + 1, self._report.refused + 1
            self._progress.say(f"Refused a candidate: {verdict.reason}.")
        self._standing.judged += 1
        self._log.put(Topic.VERDICTS, str(self._standing.judged % VERDICTS_IN_LOG), verdict)
        return verdict

    def _train_backbone(self, lesson: Lesson) -> None:
        owed, crops = self._standing.owed_crops, self._crops()
        pace = self._schedule.pace(owed, self._settings.passes * crops, crops, self._learner.steps)

        def shown_pace(trained: int) -> float | None:
            self._progress.update("Training", *self._schedule.shown())
            return pace(trained)

        self._standing.owed_crops = max(0, owed - self._learner.train_backbone(lesson, shown_pace))

    def _backbone_is_due(self) -> bool:
        enough = len(self._pool.members) + len(self._labelled.jpegs) // 4 >= self._settings.backbone_min_clusters
        return enough and not self._settings.backbone_is_frozen and self._standing.owed_crops >= self._crops() > 0

    def _retreat(self, why: str) -> None:
        self._progress.say(f"{why}. Going back to the last weights that passed.")
        self._learner.retreat()
        self._refusals = 0
        self._save()

    def _start_again(self, lineage: int) -> None:
        self._standing = replace(self._standing, architecture=self._settings.architecture, lineage=lineage)
        self._learner = Learner(self._settings, self._team, self._base, None)
        self._earn(self._crops())

    def _earn(self, crops: int) -> None:
        standing, passes = self._standing, self._settings.passes
        standing.unlearnt_crops += crops
        standing.owed_crops = min(standing.owed_crops + passes * crops, passes * self._crops())

    def _crops(self) -> int:
        return sum(len(cluster.crops) for cluster in self._pool.clusters) + len(self._labelled.jpegs)

    def _save(self, verdict: Verdict | None = None) -> None:
        with suppress(BrokerAway):  # an erasure during the round must not be written back
            self._drop_erased()
        self._checkpoint.save(self._standing, self._pool, self._learner.weights(), verdict)

    def _say_once(self, line: str) -> None:
        if line != self._said:
            self._progress.say(line)
        self._said = line
