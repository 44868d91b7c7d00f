"""The errors that auricle raises on purpose. Their messages are written for the user."""


class AuricleError(Exception):
    """The work failed. A command prints the message and exits with 1."""


class UsageError(AuricleError, ValueError):
    """The call was wrong, and nothing was done. A command exits with 2."""


class AudioError(AuricleError):
    """One recording cannot be used. A job over many records it as a skip, counted under `reason`."""

    def __init__(self, reason: str, detail: str, path: str | None = None) -> None:
        super().__init__(reason, detail, path)
        self.reason = reason
        self.detail = detail
        self.path = path

    def __str__(self) -> str:
        cause = f"{self.reason}: {self.detail}"
        return f"{self.path}: {cause}" if self.path else cause
