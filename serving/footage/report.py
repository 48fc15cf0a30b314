"""The report of an evidence package: one page that prints. Users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from html import escape

from ...core.privacy.audit import Requester
from ...core.records import evenly_spaced
from ...core.timestamps import iso
from ..search.results import ClusterView

CROPS_SHOWN = 4
STYLE = """
@page { margin: 15mm; }
body { font: 13px/1.45 system-ui, sans-serif; max-width: 52rem; margin: 1.5rem auto; color: #111; }
h1 { font-size: 1.6rem; margin: 0 0 0.5rem; } h2 { font-size: 1.05rem; margin: 0 0 0.4rem; }
h2, p, dd { overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: 7rem 1fr; gap: 0.1rem 0.75rem; margin: 0.5rem 0; }
dt { color: #555; } dd { margin: 0; }
.caution { border: 1px solid #111; padding: 0.5rem 0.75rem; }
section { border-top: 1px solid #999; margin-top: 1rem; padding-top: 0.75rem; break-inside: avoid; }
.pictures { display: flex; flex-wrap: wrap; gap: 4px; align-items: end; }
.pictures img { height: 130px; } .pictures .scene { height: auto; max-height: 220px; max-width: 100%; }
"""
CAUTION = (
    "passerby matches the appearance of whole bodies, mostly clothes. A sighting that nobody has confirmed is a guess "
    "by the model, and may show someone else. The person may also have been in places that are not listed. Times are "
    "by the recorders' clocks. In each scene the person is marked, and everyone else is blurred. Clips show everyone."
)


@dataclass(frozen=True)
class Cover:
    requester: Requester
    time: float
    model: str
    zone: tzinfo


@dataclass(frozen=True)
class Statement:
    """What a person said of a sighting: beside another one, by its number, or else in a case or as they exported it."""

    same: bool
    who: str
    time: str
    reason: str
    other: int | None


@dataclass
class Sighting:
    """With the names of its files in the package."""

    number: int
    view: ClusterView
    statements: list[Statement]
    crops: list[str] = field(default_factory=list)
    scene: str | None = None
    clip: str | None = None
    clip_start: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        if any(not each.same for each in self.statements):
            return "disputed"
        return "confirmed" if self.statements else "unconfirmed"


def report_page(cover: Cover, sightings: Sequence[Sighting]) -> str:
    confirmed = sum(each.status == "confirmed" for each in sightings)
    facts = [
        ("Made", f"{_local(iso(cover.time), cover.zone)}, by {cover.requester.who}"),
        ("Reason", cover.requester.reason or "None was given."),
        ("Sightings", f"{len(sightings):,}, of which {confirmed:,} confirmed by a person"),
        ("Cameras", ", ".join(dict.fromkeys(each.view.camera for each in sightings))),
        ("Time zone", str(cover.zone)),
        ("Model", cover.model),
        ("Checksums", "In SHA256SUMS. Check them with: sha256sum -c SHA256SUMS"),
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Sightings of one person</title>'
        f'<style>{STYLE}</style><h1>Sightings of one person</h1><dl>{_rows(facts)}</dl><p class="caution">{CAUTION}</p>'
        f"{''.join(_section(each, cover.zone) for each in sightings)}</html>"
    )


def _section(sighting: Sighting, zone: tzinfo) -> str:
    view = sighting.view
    pictures = f'<img class="scene" alt="The scene" src="{sighting.scene}">' if sighting.scene else ""
    pictures += "".join(f'<img alt="The person" src="{each}">' for each in evenly_spaced(sighting.crops, CROPS_SHOWN))
    facts = [("Until", _local(view.end, zone)), *(_in_words(each, zone) for each in sighting.statements)]
    facts += [] if sighting.statements else [("Unconfirmed", "Nobody has confirmed this match. It is a guess.")]
    facts += [("Recording", f"{view.file}, {view.offset_seconds:.1f} s in")] if view.file else []
    facts += [("Note", each) for each in sighting.notes]
    rows = _rows([*facts, ("Cluster", view.cluster)])
    if sighting.clip:
        begins = escape(_local(iso(sighting.clip_start), zone))
        rows += f'<dt>Clip</dt><dd><a href="{sighting.clip}">{sighting.clip}</a>, from {begins}</dd>'
    title = escape(f"{sighting.number}. {view.camera}, {_local(view.start, zone)}")
    return f'<section><h2>{title}</h2><div class="pictures">{pictures}</div><dl>{rows}</dl></section>'


def _in_words(said: Statement, zone: tzinfo) -> tuple[str, str]:
    what = f"{'the same person as' if said.same else 'not the person'} in sighting {said.other}"
    why = f"Reason: {said.reason}" if said.reason else "No reason was given."
    when = _local(said.time, zone)
    text = f"{said.who or 'Another program'}, {when}: {what if said.other else 'this is the person'}. {why}"
    return "Confirmed" if said.same else "Disputed", text


def _rows(facts: Sequence[tuple[str, str]]) -> str:
    return "".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in facts)


def _local(time: str, zone: tzinfo) -> str:
    moment = datetime.fromisoformat(time).astimezone(zone)
    offset = f"UTC{moment.isoformat()[-6:]}"
    name = moment.tzname() or ""
    zone_words = name if name == "UTC" else f"{name} ({offset})" if name.isalpha() else offset
    return f"{moment:%Y-%m-%d %H:%M:%S} {zone_words}"
