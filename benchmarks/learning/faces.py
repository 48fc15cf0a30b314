"""Aligned faces in place of whole bodies: learn from half of the people without labels, and test on the others.

FACES is a folder with a folder of pictures for each person. Each training person's pictures become
two anonymous tracks.
"""

import argparse
import tempfile
from pathlib import Path

from passerby.core.storage.trainer_store import read_history

from benchmarks.learning.market import write
from benchmarks.measuring import passerby, report

FACE_SIZE = ("--set", "crop_height=112", "--set", "crop_width=96")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    people = sorted(folder for folder in parser.parse_args().faces.resolve().iterdir() if folder.is_dir())
    pictures = [
        (person, number, path)
        for person, folder in enumerate(people)
        for number, path in enumerate(sorted(folder.iterdir()))
    ]
    tracks = [(2 * person + number % 2, number, path) for person, number, path in pictures if person % 2]
    with tempfile.TemporaryDirectory() as scratch:
        site = ("--data", Path(scratch, "data"))
        stream = (
            {"path": path, "camera": "studio", "time": 300 * track + number, "track": track}
            for track, number, path in tracks
        )
        test = write(
            Path(scratch, "test.csv"),
            ({"path": path, "person": person} for person, _, path in pictures if not person % 2),
        )
        passerby("import", write(Path(scratch, "stream.csv"), stream), *site)
        trained = passerby("train", "--once", "--json", *site, *FACE_SIZE).json
        report(
            published=len(trained["published"]), refused=trained["refused"], verdict=read_history(site[1])[-1].reason
        )
        for choice in (["--base"], []):
            scores = passerby("eval", test, "--json", *choice, *site, *FACE_SIZE).json
            report(
                model=scores["model"],
                mAP=scores["mAP"],
                rank1=scores["cmc"][0],
                tpr_at_fpr_1_in_100=scores["tpr_at_fpr"]["0.01"],
            )
