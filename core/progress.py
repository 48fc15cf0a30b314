"""How long work tells its caller where it is. The command line draws this; by default it is silent."""


class Progress:
    def update(self, task: str, done: float, total: float | None) -> None:
        """`total` is None for work that has no end."""

    def say(self, line: str) -> None:
        """One line that the user should read."""


SILENT = Progress()
