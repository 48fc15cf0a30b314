"""One contract, for both logs."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Message, Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters, read_clusters
from passerby.core.records import AuditEntry, FinishedSource
from passerby.core.settings import Settings
from running import free_port


@pytest.fixture(params=["embedded", "kafka"])
def settings(request, tmp_path):
    return Settings(data=tmp_path, **(request.getfixturevalue("kafka") if request.param == "kafka" else {}))


def drain(log, position, limit=7):
    keys = []
    while True:
        entries, position = log.read(Topic.CLUSTERS, position, limit)
        assert len(entries) <= limit
        keys += [entry.message.key for entry in entries]
        if not entries:
            return keys, position


def messages(numbers):
    return [Message(str(number), b"x" * 20_000, f"cam{number % 2}") for number in numbers]


def test_a_position_resumes_in_another_process_with_nothing_missed_or_repeated(log, settings):
    assert drain(log, {})[0] == []
    log.publish(Topic.CLUSTERS, messages(range(40)))
    first, position = log.read(Topic.CLUSTERS, {}, 5)
    assert log.lag(Topic.CLUSTERS, position) == 40 - len(first)
    log.publish(Topic.CLUSTERS, messages(range(40, 60)))
    with open_log(settings) as again:
        rest, end = drain(again, position)
    assert sorted(map(int, [entry.message.key for entry in first] + rest)) == list(range(60))
    assert log.lag(Topic.CLUSTERS, end) == 0
    assert sorted(drain(log, position)[0]) == sorted(rest)


def test_counts_are_of_distinct_keys_that_are_not_deleted(log):
    log.publish(Topic.CLUSTERS, messages(range(5)))
    log.publish(Topic.CLUSTERS, [*messages(range(5)), Message("0", None)])
    assert log.count_by_camera(Topic.CLUSTERS) == {"cam0": 2, "cam1": 2}


def test_a_table_holds_the_latest_records_in_order_and_topics_stay_apart(log):
    for key, count in (("a", 1), ("b", 2), ("c", 3), ("a", 4)):
        log.put(Topic.SOURCES, key, FinishedSource("cam", count))
    log.put(Topic.SOURCES, "b", None)
    table = log.table(Topic.SOURCES, FinishedSource)
    assert [(key, each.clusters) for key, each in table.items()] == [("c", 3), ("a", 4)]
    assert drain(log, {})[0] == []


def test_an_oversized_message_is_refused_with_its_whole_batch(log):
    with pytest.raises(PasserbyError, match="over 960,000 bytes"):
        log.publish(Topic.CLUSTERS, [*messages([1]), Message("big", b"x" * 960_001)])
    log.publish(Topic.CLUSTERS, [Message("fits", b"x" * 960_000)])
    assert drain(log, {})[0] == ["fits"]


def test_writers_on_several_threads_lose_nothing(log):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: log.publish(Topic.CLUSTERS, messages([number])), range(40)))
    assert len(set(drain(log, {})[0])) == 40


def test_a_position_from_another_log_reads_from_the_start(log, tmp_path):
    with open_log(Settings(data=tmp_path / "other")) as other:
        other.publish(Topic.CLUSTERS, messages(range(9)))
        position = drain(other, {})[1]
    log.publish(Topic.CLUSTERS, messages(range(3)))
    assert len(drain(log, position)[0]) == 3


def test_a_stage_sets_a_new_sites_retention_and_may_lengthen_it_but_never_shortens_it(log, settings, caplog):
    def kept_after(days, is_stage=True):
        with open_log(settings.model_copy(update={"retention_days": days})) as opened:
            opened.expire() if is_stage else opened.expiry()
        with open_log(settings) as later:
            return later.retention_seconds() / 86400

    assert [kept_after(90, is_stage=False), kept_after(7)] == [30, 7]
    log.publish(Topic.CLUSTERS, messages([1]))
    assert [kept_after(90), kept_after(1)] == [90, 90]
    assert "passerby retention 1" in caplog.text
    assert [each.detail for each in log.table(Topic.AUDIT, AuditEntry).values()] == ["from 7 to 90 days"]


def test_an_unreadable_message_is_reported_and_passed(log, caplog):
    log.publish(Topic.CLUSTERS, [Message("junk", b"\x00junk")])
    publish_clusters(log, [good := scenes.cluster(1, 0)])
    arrivals, position = read_clusters(log, {}, "test", limit=1)
    assert [arrival.cluster for arrival in arrivals] == [good]
    assert read_clusters(log, position, "test")[0] == []
    assert "junk" in caplog.text


def test_the_embedded_log_expires_pictures_but_not_tokens(tmp_path):
    with open_log(Settings(data=tmp_path, retention_days=1e-12)) as log:
        log.expire()
        for topic in (Topic.CLUSTERS, Topic.TOKENS):
            log.publish(topic, messages([1]))
        log.expire()
        assert [len(list(log.scan(topic))) for topic in (Topic.CLUSTERS, Topic.TOKENS)] == [0, 1]


def test_a_later_format_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "log.sqlite").execute("PRAGMA user_version=2").connection.close()
    with pytest.raises(PasserbyError, match="Upgrade"):
        open_log(Settings(data=tmp_path))


def test_an_unreachable_broker_is_named():
    with pytest.raises(PasserbyError, match=r"Kafka at 127\.0\.0\.1:\d+ is unreachable"):
        open_log(Settings(kafka=f"127.0.0.1:{free_port()}"))


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(PasserbyError, match=r"needs 3\.35"):
        open_log(Settings(data=tmp_path))
