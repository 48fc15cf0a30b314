"""A client for the HTTP API. It loads nothing else of passerby's but its error."""

from collections.abc import Iterable
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from ..core.errors import PasserbyError


class ApiError(PasserbyError):
    """`people` lists who was found, when a search was given a whole frame."""

    def __init__(self, response: httpx.Response) -> None:
        body = response.json() if "json" in response.headers.get("Content-Type", "") else {}
        super().__init__(body.get("detail", response.reason_phrase))
        self.status: int = response.status_code
        self.people: list[dict[str, Any]] = body.get("people", [])


class Client:
    """Keyword arguments are the API's fields, and answers are its JSON. Times may be datetimes with a zone."""

    def __init__(self, url: str, token: str, timeout_seconds: float = 60) -> None:
        headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx.Client(base_url=f"{url.rstrip('/')}/v1", headers=headers, timeout=timeout_seconds)

    def search(self, *images: bytes | str | Path, **fields: Any) -> dict[str, Any]:
        """By pictures, or with none by `text`, `cluster`, `identity` or `case`.

        A `box` is the API's text or four numbers. For several images, give a list of those.
        """
        if not isinstance(boxes := fields.get("box"), str | None):
            boxes = [boxes] if all(isinstance(each, Real) for each in boxes) and len(boxes) else boxes
            fields["box"] = [each if isinstance(each, str) else ",".join(map(str, each)) for each in boxes]
        return self._ask("POST", "/search", files=[_upload(each) for each in images], data=_plain(fields)).json()

    def people(self, frame: bytes | str | Path) -> list[dict[str, Any]]:
        return self._ask("POST", "/people", files=[_upload(frame)]).json()["people"]

    def recent(self, **fields: Any) -> list[dict[str, Any]]:
        return self._ask("GET", "/clusters", params=_plain(fields)).json()["clusters"]

    def timeline(self, identity: str, reason: str = "") -> list[dict[str, Any]]:
        return self._ask("GET", f"/identities/{quote(identity, '')}", params={"reason": reason}).json()["clusters"]

    def crop(self, cluster: str, number: int = 0, reason: str = "") -> bytes:
        return self._ask("GET", f"/clusters/{quote(cluster, '')}/crops/{number}", params={"reason": reason}).content

    def open_case(self, **fields: Any) -> dict[str, Any]:
        return self._ask("POST", "/cases", json=fields).json()

    def case(self, case: str) -> dict[str, Any]:
        return self._ask("GET", f"/cases/{quote(case, '')}").json()

    def cases(self, **fields: Any) -> list[dict[str, Any]]:
        return self._ask("GET", "/cases", params=fields).json()["cases"]

    def decide(self, case: str, clusters: Iterable[str], same: bool | None) -> dict[str, Any]:
        body = {"clusters": list(clusters), "same": same}
        return self._ask("POST", f"/cases/{quote(case, '')}/decisions", json=body).json()

    def watch(self, case: str, hours: float, reason: str) -> dict[str, Any]:
        return self._ask("PUT", f"/cases/{quote(case, '')}/watch", json={"hours": hours, "reason": reason}).json()

    def stop_watching(self, case: str) -> dict[str, Any]:
        return self._ask("DELETE", f"/cases/{quote(case, '')}/watch").json()

    def scene(self, cluster: str, reason: str = "") -> bytes:
        return self._ask("GET", f"/clusters/{quote(cluster, '')}/scene", params={"reason": reason}).content

    def clip(self, cluster: str, reason: str = "") -> bytes:
        return self._ask("GET", f"/clusters/{quote(cluster, '')}/clip", params={"reason": reason}).content

    def footage(self, cluster: str, reason: str = "") -> dict[str, Any]:
        return self._ask("GET", f"/clusters/{quote(cluster, '')}/footage", params={"reason": reason}).json()

    def answer(self, first: str, second: str, same: bool, reason: str = "") -> None:
        self._ask("POST", "/answers", json={"first": first, "second": second, "same": same, "reason": reason})

    def answers(self, **fields: Any) -> list[dict[str, Any]]:
        return self._ask("GET", "/answers", params=_plain(fields)).json()["answers"]

    def withdraw(self, first: str, second: str, reason: str = "") -> None:
        self._ask("DELETE", "/answers", params={"first": first, "second": second, "reason": reason})

    def export(self, clusters: Iterable[str] = (), format: str = "csv", reason: str = "", **fields: Any) -> bytes:
        body = {"clusters": list(clusters), "format": format, "reason": reason, **_plain(fields)}
        return self._ask("POST", "/exports", json=body).content

    def erase(self, **fields: Any) -> int:
        return self._ask("POST", "/erasures", json=_plain(fields)).json()["erased"]

    def status(self) -> dict[str, Any]:
        return self._ask("GET", "/status").json()

    def close(self) -> None:
        self._http.close()

    def _ask(self, method: str, path: str, **request: Any) -> httpx.Response:
        response = self._http.request(method, path, **request)
        if not response.is_success:
            raise ApiError(response)
        return response

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _upload(image: bytes | str | Path) -> tuple[str, bytes]:
    return "image", image if isinstance(image, bytes) else Path(image).read_bytes()


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each.isoformat() if isinstance(each, datetime) else each
        for name, each in fields.items()
        if each is not None
    }
