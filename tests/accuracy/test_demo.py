import re
from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from passerby.cli.demo_clip import sample_clip
from passerby.core.errors import DownloadFailed
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.tracker.boxes import iou
from running import answer, missing, passerby

FPS = 10
# The clip's labels give a person a new number at each return. These joins are model-labelled.
SAME_AS = {19: 1, 13: 2, 11: 3, 12: 4, 9: 5, 10: 6, 14: 8, 15: 8, 18: 8}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    try:
        clip = sample_clip(Settings().models)
    except DownloadFailed as error:
        missing(str(error))
    done = passerby("demo", cwd=(folder := tmp_path_factory.mktemp("demo")))
    data = folder / "passerby-demo"
    matches = answer("search", data / "query.jpg", "--camera", "campus", "--limit", 1000, "--data", data)
    began = datetime.fromisoformat(re.search(r"starting at (\S+)", done.stderr)[1]).timestamp()
    return SimpleNamespace(clip=clip, said=done.stdout, data=data, matches=matches, began=began)


def test_the_demo_finds_its_person_as_likely(demo):
    assert "This person was likely seen." in demo.said
    assert "http://127.0.0.1:8420/#token=" in demo.said
    assert all(each["cluster"] in demo.said for each in demo.matches[:5])
    status = answer("status", "--data", demo.data)
    assert status["indexed"] == status["clusters"] >= 8


def test_every_likely_match_of_the_demo_is_that_person(demo, shared):
    labels = np.loadtxt(shared / "data/tracking/PETS09-S2L1/gt.txt", delimiter=",")
    labels[:, 4:6] += labels[:, 2:4]

    def person_at(frame, box):
        there = labels[labels[:, 0] == frame + 1]
        number = int(there[iou(np.array([box], float), there[:, 2:6]).argmax(), 1])
        return SAME_AS.get(number, number)

    query, video, places = cv2.imread(demo.data / "query.jpg"), cv2.VideoCapture(demo.clip), []
    ingested = int(cv2.VideoCapture(demo.data / "campus.avi").get(cv2.CAP_PROP_FRAME_COUNT))
    for number in range(ingested + 3 * FPS):
        if (frame := video.read()[1]) is not None and number >= ingested:
            error, _, corner, _ = cv2.minMaxLoc(cv2.matchTemplate(frame, query, cv2.TM_SQDIFF))
            places.append((error, number, (*corner, *np.add(corner, query.shape[1::-1]))))
    with open_log(Settings(data=demo.data)) as log:
        clusters = log.table(Topic.CLUSTERS, Cluster)
    votes = [
        Counter(person_at(round((crop.time - demo.began) * FPS), crop.box) for crop in clusters[each["cluster"]].crops)
        for each in demo.matches
        if each["likely"]
    ]
    assert {each.most_common(1)[0][0] for each in votes} == {person_at(*min(places)[1:])}
