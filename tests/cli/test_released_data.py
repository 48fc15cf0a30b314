"""A site and a backup that the last release wrote, made here by that release's own code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import scenes
from passerby.core.linking.answers import read_answers
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.records import AuditEntry, Cluster
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery
from passerby.trainer.online.loop import train
from running import environment, passerby

RELEASE = "0c205e1"
PACKAGES = ("cli", "core", "ingest", "serving", "tracker", "trainer")
MAKE_A_SITE = """
import json, pathlib, scenes, passerby.core
from passerby.core import backups
from passerby.core.audit import Asker
from passerby.core.clusters import publish_clusters
from passerby.core.erasing import Target, erase
from passerby.core.log import Topic, open_log
from passerby.core.records import Answer
from passerby.core.settings import Settings
from passerby.serving.access import Tokens
from passerby.serving.node import Node
from passerby.trainer.loop import train
from passerby.trainer.refining import refine

assert pathlib.Path.cwd() in pathlib.Path(passerby.core.__file__).parents
settings = Settings(data="site", retention_days=90, backbone_min_clusters=0, passes=1)
with open_log(settings) as log:
    publish_clusters(log, clusters := scenes.site(12))
    log.put(Topic.CONSTRAINTS, "pair", Answer(clusters[2].id, clusters[3].id, True))
    token, model = Tokens(log).create("alice"), train(log, settings, once=True).model
    with Node(log, settings) as node:
        node.catch_up()
        erase(Target([clusters[0].id]), Asker("admin"), log, node.gallery, node.identities)
        node.catch_up()
    identities = refine(log, settings).identities
backups.back_up(settings, pathlib.Path("backup"))
print(json.dumps({"token": token, "model": model, "identities": identities}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", "--prefix=passerby/", RELEASE, *PACKAGES]
    if (code := subprocess.run(archive, cwd=Path(__file__).parents[2], capture_output=True)).returncode:
        pytest.skip(f"this copy has no git history with {RELEASE}")
    subprocess.run(["tar", "x"], input=code.stdout, cwd=folder, check=True)
    (folder / "passerby/__init__.py").touch()
    made = subprocess.check_output([sys.executable, "-c", MAKE_A_SITE], cwd=folder, env=environment())
    passerby("restore", folder / "backup", "--data", folder / "restored")
    return folder, json.loads(made)


@pytest.mark.parametrize("name", ["site", "restored"])
def test_it_opens_whole(released, settings, name):
    (folder, made), clusters = released, scenes.site(12)
    settings = settings.model_copy(update={"data": folder / name})
    with open_log(settings) as log:
        with Node(log, settings, is_server=True) as node:
            node.catch_up()
            matches = node.search(PictureQuery([scenes.photo(5, 1)]), Requester("test"), limit=99).matches
            assert node.model == made["model"] != "base"
        assert {each.cluster: each.identity for each in matches} == made["identities"]
        assert matches[0].cluster in (clusters[10].id, clusters[11].id)
        assert list(log.table(Topic.CLUSTERS, Cluster).values()) == clusters[1:]
        assert (log.retention_seconds(), len(read_answers(log))) == (90 * 86400, 1)
        assert publish_clusters(log, clusters[:1]) == 0
        assert next(iter(log.table(Topic.AUDIT, AuditEntry).values())).action == "erase"
        (tokens := Tokens(log)).refresh()
        assert tokens.owner(made["token"]).name == "alice"
        assert train(log, settings, once=True).pool == 23
