"""Expiry under clocks that are right, wrong and mended."""

import time
from functools import partial

import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.privacy.retention import expire_site
from passerby.core.records import ModelChoice, encode
from passerby.core.storage.clock import DAY, _advanced, _expiry, _State
from passerby.serving.search.node import Node
from passerby.serving.search.queries import PictureQuery
from passerby.trainer.online.loop import train
from passerby.trainer.refine.job import refine
from running import answer, passerby

YEAR_2000 = -(time.time() - 946_684_800) / DAY


@pytest.fixture
def at(monkeypatch, settings):
    """Runs one thing, as a process of its own would, with the clock so many days ahead."""
    real = time.time

    def run(days, action):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: real() + days * DAY)
            with open_log(settings) as log:
                return action(log, settings)

    return run


def add(log, _, first=0):
    expire_site(log)
    publish_clusters(log, scenes.site(2, first=first))


def search(log, settings, is_server=False):
    """How many clusters are found, and how many are stored."""
    with Node(log, settings, is_server) as node:
        node.catch_up()
        found = node.search(PictureQuery([scenes.photo(1, 1)]), Requester("test"), limit=99).matches
        assert len(node.gallery.newest()) == len(found)
        assert node.gallery.count() == len(log.held(Topic.CLUSTERS))
        return len(found), node.gallery.count()


serve = partial(search, is_server=True)


def test_pictures_expire_day_by_day(at):
    at(0, add)
    for day in range(2, 30, 2):
        at(day, lambda log, _: log.expire())
    at(28, partial(add, first=5))
    assert [at(29.9, serve), at(30.1, search), at(30.1, serve)] == [(8, 8), (4, 8), (4, 4)]


@pytest.mark.parametrize("looker", [search, serve])
def test_a_wrong_clock_hides_and_says_so_but_deletes_nothing(at, caplog, looker):
    at(0, add)
    assert [at(400, looker), at(400.5, looker), at(800, looker), at(0, looker)] == [(0, 4)] * 3 + [(4, 4)]
    assert "4 clusters are hidden" in caplog.text
    assert "The clock has leapt" in caplog.text


def test_a_site_that_was_off_expires_by_itself_and_keeps_what_came_since(at):
    at(0, add)
    assert [at(60, search), at(62, search), at(62, serve)] == [(0, 4)] * 3
    at(62.5, partial(add, first=5))
    assert at(63.1, serve) == (4, 4)


def test_a_site_that_runs_once_a_week_expires_a_run_late(at):
    at(0, add)
    assert [at(day, serve) for day in range(7, 43, 7)] == [(4, 4)] * 4 + [(0, 4), (0, 0)]


@pytest.mark.parametrize(
    ("wrong", "site_is_new"),
    [(YEAR_2000, True), (YEAR_2000, False), (-400, False), (3650, True), (3650, False)],
    ids=["2000, new", "2000", "last year", "ten years ahead, new", "ten years ahead"],
)
def test_what_a_wrong_clock_stamped_lasts_for_the_retention(at, wrong, site_is_new):
    if not site_is_new:
        at(0, lambda log, _: log.expire())
    at(wrong, add)
    assert at(0, serve) == (4, 4)
    for day in range(2, 30, 2):
        at(day, lambda log, _: expire_site(log))
    assert [at(29, serve), at(31, serve)] == [(4, 4), (0, 0)]


@given(st.lists(st.tuples(st.floats(0, 0.02), st.sampled_from([0, 0, 60, 400, 3650, -400, -9000])), max_size=40))
def test_clocks_that_are_wrong_for_under_a_day_never_delete_early(steps):
    now = 1_800_000_000.0
    state = _State(now)
    for days, error in steps:
        now += days * DAY
        state = _advanced(state, shown := now + error * DAY, 30 * DAY)
        assert _expiry(state, shown, 30 * DAY).delete_before <= now - 30 * DAY


def test_shortening_says_what_will_go_and_only_the_command_does_it(log, settings):
    ages = zip(scenes.site(2), (0, 2, 10, 20))
    log.publish(
        Topic.CLUSTERS, [Message(each.id, encode(each), each.camera, time.time() - age * DAY) for each, age in ages]
    )
    search(log, settings)
    site = ("--data", settings.data)
    passerby("status", "--set", "retention_days=1", *site)
    assert "deletes 3 of 4 clusters" in passerby("retention", 1, *site, code=1, input="").stderr
    assert serve(log, settings) == (4, 4)
    assert answer("retention", 1, "--yes", *site) == {"days": 1, "clusters": 4, "past": 3, "clock_in_doubt": False}
    with Gallery(settings.data) as gallery:
        assert (gallery.count(), len(log.held(Topic.CLUSTERS))) == (1, 1)


def test_an_admin_can_agree_to_a_leap(at, settings):
    at(-60, add)
    assert at(0, serve) == (0, 4)
    assert "add --expire" in passerby("retention", 29, "--yes", "--data", settings.data, code=1).stderr
    assert answer("retention", "--expire", "--yes", "--data", settings.data)["past"] == 4
    assert at(0, search) == (0, 0)


def test_tombstones_go_after_a_day_and_a_reader_that_slept_still_learns_of_them(at, log, monkeypatch):
    log.put(Topic.CHOICE, "revoked", ModelChoice())
    assert list(log.table(Topic.CHOICE, ModelChoice)) == ["revoked"]
    log.put(Topic.CHOICE, "revoked", None)
    at(2, lambda later, _: later.expire())
    assert list(log.scan(Topic.CHOICE)) == []
    assert at(2, lambda *_: log.table(Topic.CHOICE, ModelChoice)) == {}


def test_a_table_reads_each_message_once(log, monkeypatch):
    log.delete(Topic.CHOICE, [str(number) for number in range(50)])
    log.table(Topic.CHOICE, ModelChoice)
    entries, read = [], log.read
    monkeypatch.setattr(log, "read", lambda *arguments: entries.extend((found := read(*arguments))[0]) or found)
    assert (log.table(Topic.CHOICE, ModelChoice), entries) == ({}, [])


@pytest.mark.parametrize("stage", [partial(train, once=True), refine])
def test_every_stage_expires_what_searches_left(at, settings, stage):
    at(0, add)
    at(0, search)
    at(40, stage)
    at(41.1, stage)
    assert not (settings.data / "index.npz").exists()
    assert at(41.1, search) == (0, 0)
