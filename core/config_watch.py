"""The cameras of a config file that may change while a stage runs."""

import logging
import threading

from .errors import PasserbyError
from .settings import CameraOptions, Settings

RELOADED = {"cameras", *CameraOptions.model_fields}

logger = logging.getLogger("passerby")
_requests = 0


def request_reload(*_: object) -> None:
    """For SIGHUP: every watcher in this process reads its file again."""
    global _requests
    _requests += 1


def report_not_applied(error: PasserbyError) -> None:
    logger.warning("The config file was not applied, and the cameras stay as they are. %s", error)


class ConfigWatch:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._as_read, self._state = settings, self._state_now()
        self.reloads = 0

    def current(self) -> Settings:
        """A file with a fault in it changes nothing."""
        with self._lock:
            if (state := self._state_now()) != self._state:
                self._state = state
                try:
                    self._adopt(self._settings.read_again())
                except PasserbyError as error:
                    report_not_applied(error)
            return self._settings

    def _adopt(self, new: Settings) -> None:
        changed = {name for name in Settings.model_fields if getattr(new, name) != getattr(self._as_read, name)}
        if fixed := sorted(changed - RELOADED):
            logger.warning("A change to %s takes a restart.", ", ".join(fixed))
        self._as_read, self.reloads = new, self.reloads + 1
        self._settings = self._settings.model_copy(update={name: getattr(new, name) for name in RELOADED})

    def _state_now(self) -> tuple[object, ...]:
        try:
            found = self._settings.config_file.stat() if self._settings.config_file else None
        except OSError:
            found = None
        return _requests, found and (found.st_ino, found.st_mtime_ns, found.st_size)
