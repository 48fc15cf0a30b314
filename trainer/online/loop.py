"""The online loop. Each round reads the log, fits the head, asks the gate, saves, and then trains the backbone."""

import math
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ...core import metrics
from ...core.errors import BrokerUnavailable, PasserbyError, is_permanent
from ...core.groups import effective_count
from ...core.linking.answers import read_answers
from ...core.log import Log, Topic
from ...core.log.cluster_topic import read_clusters
from ...core.log.erasure_topic import all_erasures
from ...core.models.embedder import Embedder, Fold
from ...core.models.registry import ModelRegistry, base_model
from ...core.privacy.retention import expire_site
from ...core.progress import SILENT, Progress
from ...core.records import Cluster, GateVerdict, digest
from ...core.retry import retry_step, retry_until_done
from ...core.settings import Settings
from ...core.storage.files import file_lock, try_lock
from ...core.storage.trainer_store import TRAINER_LOCK
from ..fitting.augment import with_augmented_views
from ..fitting.cross_validation import cross_validated
from ..fitting.process_group import ProcessGroup
from ..fitting.pseudo_labels import PseudoLabels
from ..fitting.training_set import TrainingSet
from ..labelled import load_labelled
from .checkpoint import Checkpoint, TrainerState
from .gate import Gate
from .learner import Learner
from .promotion import Promotion
from .schedule import Schedule
from .validation_split import choose_validation_tracks, split_labelled
from .validation_tasks import MIN_QUERIES, HeldOutRetrieval, ProbeRetrieval

IDLE_SECONDS = 2.0
GROWTH_FOR_A_ROUND = 0.02  # the share of the pool's crops that must be new for a round to begin
WORSE_BEFORE_REVERT = 5  # significantly worse candidates in a row; both are heuristic
LABELLED_CROPS_PER_CLUSTER = 4  # that count as one cluster towards `backbone_min_clusters`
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
    with closing(ProcessGroup(settings)) as processes:
        if processes.rank:
            from ..fitting.backbone import BackboneTrainer

            return BackboneTrainer.follow(settings, processes)
        lock = file_lock(settings.data / TRAINER_LOCK)
        if not try_lock(lock, wait_seconds=1):  # another stage takes it for an instant, to see whether it is held
            raise PasserbyError(f"Another trainer is using {settings.data}. Stop it, or give this one its own --data.")
        schedule = Schedule(once, deadline, stop or threading.Event())

        def from_checkpoint() -> TrainingReport:
            with closing(Checkpoint(settings.data)) as checkpoint:
                return _Trainer(log, settings, processes, checkpoint, schedule, progress).run()

        def is_fatal(error: Exception) -> bool:
            """A run that ends has someone to tell, and torchrun starts its processes again itself."""
            return once or processes.size > 1 or is_permanent(error) or time.monotonic() > deadline

        try:
            report = retry_until_done(from_checkpoint, "Training", schedule.stop, is_fatal)
            processes.broadcast(None)
            return report
        finally:
            lock.release()


class _Trainer:
    def __init__(
        self,
        log: Log,
        settings: Settings,
        processes: ProcessGroup,
        checkpoint: Checkpoint,
        schedule: Schedule,
        progress: Progress,
    ) -> None:
        self._log, self._settings, self._processes = log, settings, processes
        self._checkpoint, self._schedule, self._progress = checkpoint, schedule, progress
        torch.manual_seed(settings.seed)
        self._models, self._report = ModelRegistry(log, settings), TrainingReport()
        self._labelled, self._probe = load_labelled(settings.labelled), load_labelled(settings.probe)
        self._labelled_for_training = self._labelled
        self._base = base_model(settings)
        self._promotion = Promotion(self._models, self._base, progress)
        self._pool = checkpoint.pool(settings.pool_clusters)
        self._state = checkpoint.state() or TrainerState(settings.architecture, 0)
        self._gate: Gate | None = None
        self._worse_in_a_row, self._said = 0, ""
        self._people = settings.backbone_min_people  # the pool's effective number, in which strays count little
        weights = checkpoint.weights()
        if self._state.architecture != settings.architecture:
            if weights and self._state.lineage == self._models.versions().choice.resets:
                raise PasserbyError(
                    f"{settings.data} has learnt on another model ({self._state.architecture}). "
                    "Use those settings, or start again with `passerby models reset`."
                )
            self._start_again(self._state.lineage)
        else:
            self._learner = Learner(settings, processes, self._base, weights)
        recipe = digest(settings.recipe, self._labelled, self._probe)
        if recipe != self._state.recipe:
            self._state.recipe = recipe
            self._add_to_budget(self._crops())
        self._learner.needs_validation = self._state.unpublished

    def run(self) -> TrainingReport:
        schedule = self._schedule
        while not schedule.stop.is_set():
            worked = self._round() if schedule.once else self._round_with_retry()
            if self._is_finished(worked):
                break
            if not worked:
                schedule.stop.wait(IDLE_SECONDS)
        self._publish()
        self._save()
        return replace(
            self._report,
            model=self._models.versions().served,
            clusters_read=self._state.clusters_read,
            clusters_unread=self._log.lag(Topic.CLUSTERS, self._state.position),
            pool=len(self._pool.members),
            backbone_steps=self._learner.steps,
        )

    def _round_with_retry(self) -> bool:
        def may_be_half_done(error: Exception) -> bool:  # then `train` goes back to the checkpoint
            return not isinstance(error, PasserbyError)

        return bool(retry_step(self._round, "Training", self._schedule.stop, may_be_half_done))

    def _is_finished(self, worked: bool) -> bool:
        if worked and self._learner.needs_validation:
            return False  # a newly trained backbone always gets its turn at the gate
        is_out_of_work = self._schedule.once and not worked
        return is_out_of_work or not self._schedule.fits_a_round()

    def _round(self) -> bool:
        """Returns whether there was anything to do."""
        if (resets := self._models.versions().choice.resets) != self._state.lineage:
            self._start_again(resets)
        self._read_log()
        state, crops = self._state, self._crops()
        has_news = state.unlearnt_crops > (0 if self._schedule.once else GROWTH_FOR_A_ROUND * crops)
        if not (has_news or self._learner.needs_validation or self._backbone_is_due()):
            if self._pool.changed:
                self._save()
            return False

        began = time.monotonic()
        answers, clusters = read_answers(self._log), self._pool.clusters
        if (found := self._learner.find_people(clusters, answers)) is None:
            return self._diverged()
        people, identities = found
        self._people = round(effective_count(identities))  # `people` would be too few, as their threshold is loose
        small = not (self._learner.steps or self._labelled.jpegs or self._is_large())
        gate, training = self._split_and_make_gate(people, small)
        has_training_data = small or training or self._labelled.jpegs
        if gate is None or not has_training_data:
            self._say_once(
                "Too little to learn from yet. It takes a dozen or so tracks, "
                f"seen together or {self._settings.cluster_gap_seconds:g} s apart on one camera."
            )
            state.unlearnt_crops, state.owed_crops, self._learner.needs_validation = 0, 0, False
            self._save()
            return False
        state.untrained, pseudo_labels = [], None
        if small:
            candidate = cross_validated(self._base, clusters, people, answers, self._learner.features, self._settings)
        else:
            training = with_augmented_views(training, self._settings.crop_gap_seconds)
            names = {cluster.id: str(identity) for cluster, identity in zip(clusters, identities)}
            training_set = TrainingSet(
                training, self._labelled_for_training, self._settings.cluster_gap_seconds, names, answers
            )
            if (fitted := self._learner.fit_head(training, training_set, self._schedule.in_time)) is None:
                return self._diverged()
            held = set(state.held_back)
            fold = Fold(tuple(cluster.id for cluster in clusters if cluster.track in held))
            candidate, pseudo_labels = replace(fitted[0], folds=(fold,)), fitted[1]
        verdict = self._offer(gate, candidate)
        self._learner.needs_validation = False
        if self._schedule.in_time():  # a head that was cut short is fitted again by the next run
            state.unlearnt_crops = 0
        self._save(verdict)
        self._schedule.validation_seconds = time.monotonic() - began + self._learner.seconds_saved_by_cache()
        if self._worse_in_a_row >= WORSE_BEFORE_REVERT and self._learner.has_unvalidated_weights:
            self._revert(f"The gate found {self._worse_in_a_row} candidates in a row to be worse")
        elif pseudo_labels and self._backbone_is_due() and self._schedule.fits_a_round():
            self._train_backbone(pseudo_labels)
        return True

    def _read_log(self) -> None:
        """At most a pool's worth, so that a long backlog is learnt from in order and not just sampled."""
        state, read, until = self._state, 0, self._schedule.reading_deadline()
        while read < self._pool.capacity and time.monotonic() < until and not self._schedule.stop.is_set():
            arrivals, state.position = read_clusters(
                self._log, state.position, "trainer", min(256, self._pool.capacity)
            )
            if not arrivals:
                break
            known = {cluster.track for cluster in self._pool.clusters}
            added = self._pool.add(arrivals)
            state.untrained += {cluster.track for cluster in added} - known
            self._learner.embed(added, again=True)
            self._add_to_budget(sum(len(cluster.crops) for cluster in added))
            read, state.clusters_read = read + len(arrivals), state.clusters_read + len(arrivals)
            self._progress.update("Training", *self._schedule.shown())
        self._drop_erased()
        self._pool.trim(expire_site(self._log))
        if self._pool.changed:
            self._gate = None
            self._learner.keep_only(self._pool.members)
        metrics.POOL_CLUSTERS.set(len(self._pool.members))

    def _drop_erased(self) -> None:
        if self._pool.drop_erased(all_erasures(self._log)):
            self._gate = None

    def _split_and_make_gate(self, people: np.ndarray, small: bool) -> tuple[Gate | None, list[Cluster]]:
        """The gate, and the clusters to train on. A small site validates on everyone, by cross-validation."""
        state, clusters = self._state, self._pool.clusters
        held = tracks = {cluster.track for cluster in clusters}
        if not small:
            # A head is fitted afresh each round, so until the backbone trains, anyone can still be held back.
            untrained = tracks & set(state.untrained) if self._learner.steps else tracks
            held = choose_validation_tracks(clusters, people, set(state.held_back), untrained)
        training = [cluster for cluster in clusters if cluster.track not in held]
        if self._gate is None or (not small and held != set(state.held_back)):
            names = {cluster.id: str(person) for cluster, person in zip(clusters, people)}
            validation = [cluster for cluster in clusters if cluster.track in held]
            self._gate = self._make_gate(
                HeldOutRetrieval(validation, training, self._settings.cluster_gap_seconds, names)
            )
        state.held_back = [] if small else sorted(held)
        return self._gate, training

    def _make_gate(self, task: HeldOutRetrieval) -> Gate | None:
        tasks = [task] if task.track_count >= MIN_QUERIES else []
        self._labelled_for_training, probe = self._labelled, self._probe
        if not (tasks or probe.jpegs):
            self._labelled_for_training, probe = split_labelled(self._labelled)
        probes = [ProbeRetrieval(probe)] if probe.jpegs else []
        return Gate([*tasks, *probes]) if tasks or probes else None

    def _offer(self, gate: Gate, candidate: Embedder) -> GateVerdict:
        decision = self._promotion.evaluate(gate, candidate)
        verdict, state = decision.verdict, self._state
        self._worse_in_a_row = self._worse_in_a_row + 1 if decision.is_worse else 0
        self._report.refused += not verdict.passed
        if not decision.is_worse:  # small gains are kept, until they add up to a significant one
            self._learner.mark_good()
        state.unpublished = self._promotion.is_waiting
        # A run that ends publishes only its last good backbone, as each makes every node embed its gallery again.
        if not (self._schedule.once and self._learner.steps):
            self._publish()
        state.judged += 1
        self._log.put(Topic.VERDICTS, str(state.judged % VERDICTS_IN_LOG), verdict)
        return verdict

    def _publish(self) -> None:
        if name := self._promotion.publish(self._state.lineage, len(self._pool.members)):
            self._report.published = [*self._report.published[-999:], name]
        self._state.unpublished = False

    def _diverged(self) -> bool:
        self._state.unlearnt_crops = 0
        self._revert("Training diverged; lower learning_rate")
        return True

    def _train_backbone(self, pseudo_labels: PseudoLabels) -> None:
        owed, crops = self._state.owed_crops, self._crops()
        learning_rate = self._schedule.learning_rate(owed, self._settings.passes * crops, crops, self._learner.steps)

        def learning_rate_with_progress(trained: int) -> float | None:
            self._progress.update("Training", *self._schedule.shown())
            return learning_rate(trained)

        self._state.owed_crops = max(0, owed - self._learner.train_backbone(pseudo_labels, learning_rate_with_progress))

    def _is_large(self) -> bool:
        """Whether the site has enough to train a backbone on. On a few people, it would forget how strangers look."""
        clusters = len(self._pool.members) + len(self._labelled.jpegs) // LABELLED_CROPS_PER_CLUSTER
        people = self._people + len(set(self._labelled.people))
        return clusters >= self._settings.backbone_min_clusters and people >= self._settings.backbone_min_people

    def _backbone_is_due(self) -> bool:
        has_budget_for_an_epoch = self._state.owed_crops >= self._crops() > 0
        return has_budget_for_an_epoch and self._is_large() and not self._settings.backbone_is_frozen

    def _revert(self, why: str) -> None:
        self._progress.say(f"{why}. Going back to the last good weights.")
        self._learner.revert()
        self._worse_in_a_row = 0
        self._save()

    def _start_again(self, lineage: int) -> None:
        self._state = replace(self._state, architecture=self._settings.architecture, lineage=lineage)
        self._promotion = Promotion(self._models, self._base, self._progress)
        self._learner = Learner(self._settings, self._processes, self._base, None)
        self._add_to_budget(self._crops())

    def _add_to_budget(self, crops: int) -> None:
        state, passes = self._state, self._settings.passes
        state.unlearnt_crops += crops
        state.owed_crops = min(state.owed_crops + passes * crops, passes * self._crops())

    def _crops(self) -> int:
        return sum(len(cluster.crops) for cluster in self._pool.clusters) + len(self._labelled.jpegs)

    def _save(self, verdict: GateVerdict | None = None) -> None:
        with suppress(BrokerUnavailable):  # an erasure during the round must not be written back
            self._drop_erased()
        self._checkpoint.save(self._state, self._pool, self._learner.weights(), verdict)

    def _say_once(self, line: str) -> None:
        if line != self._said:
            self._progress.say(line)
        self._said = line
