import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import PasserbyError
from passerby.core.models.embedder import l2_normalise
from passerby.trainer.evaluation.ranking import RetrievalLabels, rank
from passerby.trainer.evaluation.reranking import reranked
from passerby.trainer.evaluation.scores import verification_curve
from passerby.trainer.labelled import read_labelled
from sklearn.metrics import average_precision_score, roc_auc_score


def sample(seed, count=120):
    rng = np.random.default_rng(seed)
    people, cameras = rng.integers(10, size=count), rng.integers(3, size=count)
    vectors = l2_normalise(rng.normal(size=(10, 16))[people] + 1.2 * rng.normal(size=(count, 16)))
    return vectors, people, cameras, RetrievalLabels.of(people, [f"c{camera}" for camera in cameras], range(count))


@given(st.integers(0, 10**6))
def test_scores_agree_with_scikit_learn(seed):
    vectors, people, cameras, who = sample(seed, 30)
    scores, same = vectors @ vectors.T, people[:, None] == people
    counted = ~(same & (cameras[:, None] == cameras))
    asked = [(truth[kept], row[kept]) for truth, row, kept in zip(same, scores, counted) if truth[kept].any()]
    ranking = rank(scores, who, who)
    np.testing.assert_allclose(ranking.average_precisions, [average_precision_score(*each) for each in asked])
    assert ranking.cmc(3) == np.mean([truth[np.argsort(-row)[:3]].any() for truth, row in asked])
    false_rates, true_rates, _ = verification_curve(scores, who, who)
    assert np.trapezoid(true_rates, false_rates) == pytest.approx(
        roc_auc_score(same[counted], scores[counted]), abs=1e-3
    )


def test_reranking_helps_where_people_form_clumps():
    vectors, people, cameras, _ = sample(0, 300)
    query, gallery = (RetrievalLabels(people[part], cameras[part]) for part in (slice(50), slice(50, None)))
    plain = rank(vectors[:50] @ vectors[50:].T, query, gallery).average_precisions.mean()
    assert rank(reranked(vectors[:50], vectors[50:]), query, gallery).average_precisions.mean() > plain + 0.05


def test_labels_come_from_folders_market_names_or_a_csv(tmp_path):
    for name in ("people/ann/1.JPG", "people/bo/1.png", "market/0007_c2s1_01.jpg.jpg", "market/-1_c1s1_01.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "list.csv").write_text("Person;Path\nann;people/ann/1.JPG\n")

    def read(name):
        return [(each.person, each.camera) for each in read_labelled(tmp_path / name)]

    assert (read("people"), read("market"), read("list.csv")) == (
        [("ann", ""), ("bo", "")],
        [("7", "c2")],
        [("ann", "")],
    )
    with pytest.raises(PasserbyError, match="names no person"):
        read("people/ann")
