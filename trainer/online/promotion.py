"""A candidate's way from the gate to the list of versions."""

from dataclasses import replace

from ...core.errors import PasserbyError
from ...core.models.embedder import Embedder
from ...core.models.registry import ModelRegistry
from ...core.progress import Progress
from .gate import Gate, GateDecision


class Promotion:
    def __init__(self, models: ModelRegistry, base: Embedder, progress: Progress) -> None:
        self._models, self._base, self._progress = models, base, progress
        self._loaded: dict[str, Embedder] = {}
        self._waiting: tuple[Gate, Embedder, GateDecision] | None = None
        self._best_waiting: tuple[float, Embedder] | None = None

    @property
    def is_waiting(self) -> bool:
        return self._waiting is not None

    def evaluate(self, gate: Gate, candidate: Embedder) -> GateDecision:
        """A candidate that passes waits for `publish`, in place of any earlier one."""
        versions = self._models.versions()
        self._loaded = {name: self._load(name, candidate) for name in {versions.champion, versions.newest}}
        newest = self._loaded[versions.newest]
        if candidate.backbone.sha256 != newest.backbone.sha256 and candidate.backbone.is_equivalent_to(newest.backbone):
            # Another version of torch exported the same weights. Nodes need not embed their galleries again for that.
            candidate = replace(candidate, backbone=newest.backbone)
        decision = gate.evaluate(candidate, self._loaded[versions.champion], newest, self._base)
        if decision.verdict.passed and self._best_waiting and gate.is_worse(candidate, self._best_waiting[1]):
            verdict = replace(decision.verdict, passed=False, reason="it is worse than an earlier one of this run")
            decision = GateDecision(verdict, is_worse=True)
        if decision.verdict.passed:
            score, name = sum(decision.verdict.scores.values()), f"waiting since {decision.verdict.time}"
            gate.rename(candidate, name)
            candidate = replace(candidate, name=name)
            self._waiting = gate, candidate, decision
            if not self._best_waiting or score > self._best_waiting[0]:
                self._best_waiting = score, candidate
        else:
            self._progress.say(f"Refused a candidate: {decision.verdict.reason}.")
        return decision

    def publish(self, lineage: int, clusters: int) -> str | None:
        """The new version's name, if a candidate was waiting."""
        if self._waiting is None:
            return None
        gate, candidate, decision = self._waiting
        verdict = decision.verdict
        champion = "" if decision.is_significant_gain else self._models.versions().champion
        name = self._models.publish(candidate, lineage, clusters, verdict.scores, verdict.base_scores, champion).name
        gate.rename(candidate, name)
        self._loaded[name], self._waiting, self._best_waiting = replace(candidate, name=name), None, None
        scores = ", ".join(
            f"{task} {score:.3f}, from the base's {verdict.base_scores[task]:.3f}"
            for task, score in verdict.scores.items()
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
