"""Commands about the model: train, embed, eval and models."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ..core.errors import PasserbyError
from ..core.timestamps import iso
from . import STARTED
from .options import Base, Json, Minutes, Model, require_site, require_writable, with_settings
from .terminal import print_json, print_table, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.models.embedder import Embedder
    from ..core.settings import Settings

ONCE_MINUTES = 10.0
RANKS_SHOWN = (1, 5, 10, 20)


def training_deadline(since: float, minutes: float | None, once: bool) -> float:
    return since + 60 * (minutes or (ONCE_MINUTES if once else math.inf))


@with_settings("labelled", "probe", "backbone", "metrics_port")
def train(
    settings: "Settings",
    once: Annotated[bool, Option("--once", help="Learn from what the log holds, then exit.")] = False,
    minutes: Minutes = None,
    json: Json = False,
) -> None:
    """Learn the site from its clusters by online TCP, and publish model versions."""
    if once and not settings.labelled:
        require_site(settings.data, settings.kafka)
    from ..core import metrics
    from ..core.log import open_log
    from ..trainer.online import loop

    if os.environ.get("RANK", "0") == "0":
        metrics.expose(settings.data, settings.host, settings.metrics_port)
    deadline = training_deadline(STARTED, minutes, once)
    with open_log(settings) as log, showing_progress() as progress:
        report = loop.train(log, settings, once=once, deadline=deadline, stop=stop_on_signal(), progress=progress)
    if report and json:
        print_json(report)
    elif report:
        unread = f" {report.clusters_unread:,} clusters are left for the next run." if report.clusters_unread else ""
        print(f"New versions: {len(report.published)}, from {report.pool:,} clusters. Serving {report.model}.{unread}")


@with_settings("backbone")
def embed(
    settings: "Settings",
    manifest: Annotated[Path, Argument(help="A CSV with the column path, and camera if it is known.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .npy file to write.")],
    base: Base = False,
    model: Model = None,
) -> None:
    """Write a unit vector for each line of a manifest."""
    import numpy as np

    from ..core.manifests import read_manifest

    require_writable(out)
    rows = read_manifest(manifest, ["path"], ["camera"])
    embedder = _chosen_model(settings, base, model)
    with showing_progress() as progress:
        cameras = [row.cells["camera"] for row in rows]
        if embedder.head.cameras and (unknown := sorted(set(cameras) - {"", *embedder.head.cameras})):
            progress.say(f"{embedder.name} does not know {len(unknown)} of these cameras, such as {unknown[0]!r}.")
        vectors = embedder([row.picture for row in rows], cameras, progress)
    with out.open("wb") as file:
        np.save(file, vectors)
    print(f"Wrote {len(vectors):,} vectors of {vectors.shape[1]} to {out}, with model {embedder.name}.")


@with_settings("backbone")
def evaluate(
    settings: "Settings",
    queries: Annotated[Path, Argument(help="Labelled pictures: a folder, or a CSV with path,person,camera.")],
    gallery: Annotated[Path | None, Argument(help="Where to look for them. By default, among themselves.")] = None,
    tracks: Annotated[bool, Option("--tracks", help="Score tracks, not single pictures.")] = False,
    rerank: Annotated[bool, Option("--rerank", help="Use k-reciprocal re-ranking.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write scores.json and curves.png here.")] = None,
    base: Base = False,
    model: Model = None,
    json: Json = False,
) -> None:
    """Measure mAP, CMC and the verification ROC on labelled pictures."""
    import msgspec

    from ..trainer.evaluation.scores import evaluate_model
    from ..trainer.labelled import read_labelled

    asked, embedder = read_labelled(queries), _chosen_model(settings, base, model)
    among = read_labelled(gallery) if gallery else asked
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with showing_progress() as progress:
        scores = evaluate_model(embedder, asked, among, tracks=tracks, rerank=rerank, progress=progress)
    if out:
        from ..core.storage.trainer_store import read_history
        from ..trainer.evaluation.plots import plot

        (out / "scores.json").write_bytes(msgspec.json.encode(scores))
        plot(scores, read_history(settings.data), out / "curves.png")
    if json:
        return print_json(scores)
    print(f"Model {scores.model}: {scores.queries:,} queries, {scores.gallery:,} in the gallery")
    shares = {"mAP": scores.mAP} | {f"Rank-{place}": scores.cmc[place - 1] for place in RANKS_SHOWN}
    shares |= {f"TPR at FPR {rate}": share for rate, share in scores.tpr_at_fpr.items()}
    print_table(["Measure", "%"], [(name, f"{share:.1f}") for name, share in shares.items()])


@with_settings()
def models(
    settings: "Settings",
    action: Annotated[Literal["list", "pin", "unpin", "rollback", "reset"], Argument()] = "list",
    version: Annotated[str | None, Argument(help="The version to pin, or base.")] = None,
    yes: Annotated[bool, Option("--yes", help="Confirm a reset, which deletes every learnt version.")] = False,
    json: Json = False,
) -> None:
    """List model versions with their scores; pin, unpin, roll back or reset."""
    from ..core.log import open_log
    from ..core.models.registry import ModelRegistry

    require_site(settings.data, settings.kafka)
    if (action == "pin") != (version is not None):
        raise PasserbyError(
            "`pin` takes a version, and the other actions take none. Try `passerby models pin VERSION`."
        )
    if action == "reset" and not yes:
        raise PasserbyError("A reset deletes every learnt version for good. Add --yes to go ahead.")
    with open_log(settings) as log:
        registry = ModelRegistry(log, settings)
        if action in ("pin", "unpin"):
            registry.pin(version)
        elif action == "rollback":
            registry.roll_back()
        elif action == "reset":
            registry.reset()
        versions = registry.versions()
    roles = {"served": versions.served, "pinned": versions.choice.pinned, "champion": versions.champion}
    if json:
        return print_json(roles | {"versions": [*versions.kept.values()]})
    rows = [("base", "", "", "", "")] + [
        (each.name, iso(each.created), each.clusters, _listed(each.scores), _listed(each.base_scores))
        for each in versions.kept.values()
    ]
    print_table(
        ["Version", "Made", "Clusters", "Scores at the gate", "The base's", ""],
        [(*row, ", ".join(role for role, name in roles.items() if name == row[0])) for row in rows],
    )


def _listed(scores: dict[str, float]) -> str:
    return ", ".join(f"{task} {score:.3f}" for task, score in scores.items())


def _chosen_model(settings: "Settings", base: bool, version: str | None) -> "Embedder":
    from ..core.log import open_log
    from ..core.models.registry import ModelRegistry, base_model

    if base and version:
        raise PasserbyError("--base and --model each choose a model. Give one of them.")
    if base:
        return base_model(settings)
    try:
        require_site(settings.data, settings.kafka)
    except PasserbyError as error:
        raise PasserbyError(f"{error} For the starting model, add --base.") from None
    with open_log(settings) as log:
        return ModelRegistry(log, settings).load(version)
