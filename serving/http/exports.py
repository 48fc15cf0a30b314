"""Clusters as files to hand on. Users' text stays text in both."""

import io
from collections.abc import Sequence
from html import escape

from ...core.gallery.clusters import Gallery
from ...core.manifests import write_table
from ...core.records import evenly_spaced
from ..search.person_cropper import data_url
from ..search.results import ClusterView

CROPS_ON_SHEET = 4
SHEET_STYLE = """body { font: 14px system-ui, sans-serif; }
figure { display: inline-block; vertical-align: top; margin: 0 1em 1em 0; break-inside: avoid; }
img { height: 160px; margin-right: 2px; }"""


def as_csv(clusters: Sequence[ClusterView], model: str) -> str:
    text = io.StringIO()
    rows = [(each.cluster, each.identity or "", each.camera, each.start, each.end, model) for each in clusters]
    write_table(text, [("cluster", "identity", "camera", "start", "end", "model"), *rows])
    return "\ufeff" + text.getvalue()  # without the mark, spreadsheets misread names beyond ASCII


def as_contact_sheet(clusters: Sequence[ClusterView], gallery: Gallery, heading: str) -> str:
    """One page that holds its own pictures, to print or to send."""
    figures = []
    for each in clusters:
        crops = cluster.crops if (cluster := gallery.get_by_id(each.cluster)) else ()
        pictures = "".join(f'<img alt="" src="{data_url(crop.jpeg)}">' for crop in evenly_spaced(crops, CROPS_ON_SHEET))
        caption = "<br>".join(map(escape, (each.camera, f"{each.start} to {each.end}", each.cluster)))
        figures.append(f"<figure>{pictures}<figcaption>{caption}</figcaption></figure>")
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Sightings</title><style>{SHEET_STYLE}</style>'
        f"<h1>Sightings</h1><p>{escape(heading)}</p>{''.join(figures)}</html>"
    )
