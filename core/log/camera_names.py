"""Reading the camera-names topic: which cameras were renamed or retired."""

from dataclasses import dataclass, field
from typing import Self

from ..records import CameraChange
from ..settings import Camera, Settings
from . import Log, Topic


@dataclass(frozen=True)
class CameraNames:
    """A former name points straight at the current one, so there are no chains."""

    changes: dict[str, CameraChange] = field(default_factory=dict)

    @classmethod
    def read(cls, log: Log) -> Self:
        return cls(log.table(Topic.CAMERA_NAMES, CameraChange))

    def current(self, name: str) -> str:
        return self.changes.get(name, CameraChange()).renamed_to or name

    def all_of(self, name: str) -> list[str]:
        """A camera's current name, and then its former ones."""
        current = self.current(name)
        return [current, *(former for former, change in self.changes.items() if change.renamed_to == current)]

    def configured(self, name: str, settings: Settings) -> list[Camera]:
        """The config file may know a renamed camera by any of its names. The entry for `name` itself is first."""
        listed = {camera.name for camera in settings.cameras}
        return [settings.camera(each) for each in dict.fromkeys([name, *self.all_of(name)]) if each in listed]

    def is_retired(self, name: str) -> bool:
        return self.changes.get(self.current(name), CameraChange()).retired
