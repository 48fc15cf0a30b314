"""Drawn people, videos of them, and a detector that finds them: a site whose truth is known."""

import re
import time
from fractions import Fraction

import av
import cv2
import numpy as np
from passerby.core.images import decode_image, encode_jpeg
from passerby.core.records import Cluster, Crop, digest

DETECTOR = "scenes:detector"
FPS = 10
START = 1_780_000_000.0


def figure(person, seed=0, height=96, width=40):
    """Bands of colour that are the person's own, with noise that is the picture's."""
    colours = np.random.default_rng(person).integers(70, 255, (4, 1, 3))
    picture = cv2.resize(colours.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    return (picture + np.random.default_rng([person, seed]).integers(-12, 12, picture.shape)).clip(0, 255).astype("u1")


def photo(person, seed, camera=0):
    """A crop with a random background, a slight shift, and the camera's own tint."""
    rng = np.random.default_rng([person, seed, camera])
    crop = cv2.resize(rng.integers(0, 255, (4, 2, 3), np.uint8), (64, 128))
    top, left = rng.integers(6, 26), rng.integers(6, 18)
    crop[top : top + 96, left : left + 40] = figure(person, seed)
    return cv2.transform(crop, np.diag(np.random.default_rng(1000 + camera).uniform(0.55, 1, 3)))


def cluster(person, start, camera=0, crops=3):
    name = digest(person, start, camera)
    pictures = (Crop(START + start + n, encode_jpeg(photo(person, int(start) + n, camera))) for n in range(crops))
    return Cluster(name, f"cam{camera}", name, START + start, START + start + crops - 1, tuple(pictures))


def site(people=30, cameras=2, crops=3, first=0):
    """Each person passes every camera; nobody is ever seen at the same time as another."""
    return [
        cluster(person, 200 * (person * cameras + camera), camera, crops)
        for person in range(first, first + people)
        for camera in range(cameras)
    ]


def crowd(people=24):
    """Walks of (person, start, seconds, lane), in threes."""
    return [(person, 4.5 * (person // 3), 3.0, person % 3) for person in range(people)]


def frame_of(*people):
    frame = np.zeros((360, 640, 3), np.uint8)
    for place, person in enumerate(people):
        frame[100:228, 100 + 150 * place : 164 + 150 * place] = np.maximum(photo(person, 1), 45)
    return frame


def write_video(path, walks, seconds=None, codec="mpeg4", poster=False, stay=False, **container_options):
    seconds = seconds or max(start + length for _, start, length, _ in walks) + 1
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=FPS, width=320, height=360, bit_rate=1_500_000, gop_size=12)
        for number in range(round(seconds * FPS)):
            frame, now = np.zeros((360, 320, 3), np.uint8), number / FPS
            if poster:
                frame[244:340, 100:140] = figure(99)
            for person, start, length, lane in walks:
                if start <= now < start + length or (stay and now >= start):
                    left, top = round(10 + min(250, 80 * length) * min((now - start) / length, 1)), 12 + 116 * lane
                    frame[top : top + 96, left : left + 40] = figure(person, number)
            picture = av.VideoFrame.from_ndarray(frame, "bgr24")
            picture.pts, picture.time_base = number, Fraction(1, FPS)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def detector():
    def detect(frame):
        parts = cv2.connectedComponentsWithStats((frame.max(2) > 40).astype(np.uint8))[2][1:]
        return [(left, top, left + width, top + height, 0.9) for left, top, width, height, area in parts if area > 500]

    return detect


def slow_detector():
    """The same answers, late enough that a test can step in during a short clip."""
    detect = detector()
    return lambda frame: time.sleep(0.08) or detect(frame)


class ColourEncoder:
    """Stands in for SigLIP: a picture is its layout of colours, and "person 4" is how that person looks."""

    def __init__(self, kind, *_):
        self._kind = kind

    def __call__(self, items):
        if self._kind == "pictures":
            return np.array([self._layout(decode_image(each, "")) for each in items])
        people = [int(re.sub(r"\D", "", each) or 0) for each in items]
        return np.array([self._look(each) - np.mean([self._look(other) for other in range(8)], 0) for each in people])

    def _look(self, person):
        return np.mean([self._layout(photo(person, seed)) for seed in range(8)], 0)

    def _layout(self, picture):
        pixels = cv2.resize(picture[24:104, 20:44], (8, 32), interpolation=cv2.INTER_AREA).ravel().astype("f4")
        return pixels / np.linalg.norm(pixels)

    def close(self):
        pass
