"""Which model versions there are, and which one is served. Light to import."""

from dataclasses import dataclass

from ..log import Log, Topic
from ..records import ModelChoice, ModelVersion

BASE = "base"
CHOICE_KEY = "choice"
# An embedding space is a family of models whose versions replace one another. This is the one that the trainer learns.
APPEARANCE = "appearance"


def key_in_space(key: str, space: str) -> str:
    """The name under which a space stores something, so that spaces never overwrite one another."""
    return key if space == APPEARANCE else f"{space}:{key}"


@dataclass(frozen=True)
class Versions:
    choice: ModelChoice
    kept: dict[str, ModelVersion]  # oldest first

    @property
    def served(self) -> str:
        """The pinned version, else the newest. The trainer publishes only what passed its gate."""
        if self.choice.pinned == BASE or self.choice.pinned in self.kept:
            return str(self.choice.pinned)
        return self.newest

    @property
    def newest(self) -> str:
        return next(reversed(self.kept), BASE)

    @property
    def champion(self) -> str:
        """The last version with a statistically significant gain. No later one may score below it."""
        named = self.kept[self.newest].champion if self.kept else BASE
        return named if named == BASE or named in self.kept else self.newest


def read_versions(log: Log) -> Versions:
    choice = log.table(Topic.CHOICE, ModelChoice).get(CHOICE_KEY, ModelChoice())
    published = log.table(Topic.MODELS, ModelVersion)
    return Versions(choice, {name: each for name, each in published.items() if each.lineage == choice.resets})
