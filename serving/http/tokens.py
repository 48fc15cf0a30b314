"""Tokens for the HTTP API. Only their hashes are stored, in the log, so every node knows them."""

import hashlib
import hmac
import re
import secrets
import threading
import time
from typing import get_args

from ...core.errors import PasserbyError
from ...core.log import Log, Topic
from ...core.records import Role, Token, digest

REFRESH_SECONDS = 1.0  # so a revoked token stops working within this long
REFRESH_WAIT_SECONDS = 5.0  # that a request waits for another's refresh
LINK_SECONDS = 900


class Tokens:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._owners: dict[str, Token] = {}
        self._read_at = -REFRESH_SECONDS
        self._refreshing, self._is_failing = threading.Lock(), False

    def all(self) -> dict[str, Token]:
        return self._log.table(Topic.TOKENS, Token)

    def create(self, name: str, role: Role = "operator", replace: bool = False) -> str:
        """The secret, which cannot be shown again."""
        if not re.fullmatch(r"[\w.@-]{1,100}", name):
            raise PasserbyError(f"{name[:100]!r} cannot name a token. Use up to 100 letters, digits and . @ _ -")
        if name in self.all() and not replace:
            raise PasserbyError(f"There is a token called {name}. Choose another name, or revoke it first.")
        secret = "pb_" + secrets.token_urlsafe(32)
        self._log.put(Topic.TOKENS, name, Token(name, _hashed(secret), time.time(), role))
        return secret

    def revoke(self, name: str) -> None:
        if name not in self.all():
            raise PasserbyError(f"There is no token called {name!r}. See `passerby tokens`.")
        self._log.put(Topic.TOKENS, name, None)

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._read_at >= REFRESH_SECONDS

    def refresh(self) -> None:
        """If the log is away, one caller waits for it, and the others are refused at once."""
        if not self._refreshing.acquire(timeout=0 if self._is_failing else REFRESH_WAIT_SECONDS):
            raise PasserbyError("The log does not answer, so tokens cannot be checked. Try again shortly.")
        try:
            if self.is_stale:
                began = time.monotonic()
                self._owners = {token.sha256: token for token in self.all().values()}
                self._read_at, self._is_failing = began, False
        except PasserbyError:
            self._is_failing = True
            raise
        finally:
            self._refreshing.release()

    def owner(self, secret: str) -> Token | None:
        return self._owners.get(_hashed(secret))

    def signer(self, given: str, path: str, reason: str) -> Token | None:
        """The token that a link was signed for, while both hold."""
        expires = given.partition(".")[0]
        if not (path.endswith("/clip") and re.fullmatch(r"[0-9]{1,12}", expires)):
            return None
        if not 0 <= int(expires) - time.time() <= 2 * LINK_SECONDS:  # nodes' clocks differ
            return None
        signed = ((token, signature(token, path, reason, int(expires))) for token in self._owners.values())
        return next(
            (token for token, right in signed if hmac.compare_digest(right.encode(), given.encode(errors="replace"))),
            None,
        )


def signature(token: Token, path: str, reason: str, expires: int | None = None) -> str:
    """Lets one clip be fetched without the token, which a browser's video element cannot send."""
    expires = int(time.time() + LINK_SECONDS) if expires is None else expires
    return f"{expires}.{hmac.digest(token.sha256.encode(), digest(path, reason, expires).encode(), 'sha256').hex()}"


def may(token: Token, role: Role) -> bool:
    return get_args(Role).index(token.role) >= get_args(Role).index(role)


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
