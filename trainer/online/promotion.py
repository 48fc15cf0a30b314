"""A candidate's way from the gate to the list of versions."""

from dataclasses import replace

from ...core.errors import PasserbyError
from ...core.models.embedder import Embedder
from ...core.models.registry import Models
from ...core.progress import Progress
from .gate import Gate, Judgement


class Promotion:
    def __init__(self, models: Models, base: Embedder, progress: Progress) -> None:
        self._models, self._base, self._progress = models, base, progress
        self._loaded: dict[str, Embedder] = {}
        self._waiting: tuple[Gate, Embedder, Judgement] | None = None
        self._best_waiting: tuple[float, Embedder] | None = None

    @property
    def is_waiting(self) -> bool:
        return self._waiting is not None

    def judge(self, gate: Gate, candidate: Embedder) -> Judgement:
        """A candidate that passes waits for `publish`, in place of any earlier one."""
        versions = self._models.versions()
        self._loaded = {name: self._load(name, candidate) for name in {versions.champion, versions.newest}}
        newest = self._loaded[versions.newest]
        if candidate.backbone.sha256 != newest.backbone.sha256 and candidate.backbone.is_equivalent_to(newest.backbone):
            # Another version of torch exported the same weights. Nodes need not embed their galleries again for that.
            candidate = replace(candidate, backbone=newest.backbone)
        judgement = gate.judge(candidate, self._loaded[versions.champion], newest, self._base)
        if judgement.verdict.passed and self._best_waiting and gate.is_worse(candidate, self._best_waiting[1]):
            verdict = replace(judgement.verdict, passed=False, reason="it is worse than an earlier one of this run")
            judgement = Judgement(verdict, is_worse=True)
        if judgement.verdict.passed:
            score, name = sum(judgement.verdict.scores.values()), f"waiting since {judgement.verdict.time}"
            gate.rename(candidate, name)
            self._waiting = gate, (candidate := replace(candidate, name=name)), judgement
            if not self._best_waiting or score > self._best_waiting[0]:
                self._best_waiting = score, candidate
        else:
            self._progress.say(f"Refused a candidate: {judgement.verdict.reason}.")
        return judgement

    def publish(self, lineage: int, clusters: int) -> str | None:
        """The new version's name, if a candidate was waiting."""
        if self._waiting is None:
            return None
        gate, candidate, judgement = self._waiting
        verdict, champion = judgement.verdict, "" if judgement.is_proven else self._models.versions().champion
        name = self._models.publish(candidate, lineage, clusters, verdict.scores, verdict.base_scores, champion).name
        gate.rename(candidate, name)
        self._loaded[name], self._waiting, self._best_waiting = replace(candidate, name=name), None, None
        scores = ", ".join(
            f"{exam} {score:.3f}, from the base's {verdict.base_scores[exam]:.3f}"
            for exam, score in verdict.scores.items()
        )
        self._progress.say(f"Published model {name} ({scores}).")
        return name

    def _load(self, name: str, candidate: Embedder) -> Embedder:
        if name == self._base.name:
            return self._base
        try:
            return self._loaded.get(name) or self._models.load(name, reuse=candidate)
        except PasserbyError:  # damaged, and perhaps rolled back for that
            return self._models.load()
