"""Tokens for the HTTP API. Only their hashes are stored, in the log, so every node knows them."""

import hashlib
import re
import secrets
import time

from ..core.errors import PasserbyError
from ..core.log import Log, Topic
from ..core.records import Token

REFRESH_SECONDS = 1.0


class Tokens:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._owners: dict[str, str] = {}
        self._read_at = -REFRESH_SECONDS

    def all(self) -> dict[str, Token]:
        return self._log.table(Topic.TOKENS, Token)

    def create(self, name: str, replace: bool = False) -> str:
        """The secret, which cannot be shown again."""
        if not re.fullmatch(r"[\w.@-]{1,100}", name):
            raise PasserbyError(f"{name[:100]!r} cannot name a token. Use up to 100 letters, digits and . @ _ -")
        if name in self.all() and not replace:
            raise PasserbyError(f"There is a token called {name}. Choose another name, or revoke it first.")
        secret = "pb_" + secrets.token_urlsafe(32)
        self._log.put(Topic.TOKENS, name, Token(name, _hashed(secret), time.time()))
        return secret

    def revoke(self, name: str) -> None:
        if name not in self.all():
            raise PasserbyError(f"There is no token called {name!r}. See `passerby tokens`.")
        self._log.put(Topic.TOKENS, name, None)

    def owner(self, secret: str) -> str | None:
        if (now := time.monotonic()) - self._read_at >= REFRESH_SECONDS:
            self._owners = {token.sha256: name for name, token in self.all().items()}
            self._read_at = now
        return self._owners.get(_hashed(secret))


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
