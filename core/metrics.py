"""Every Prometheus metric. Labels are stages, camera names and fixed words, so they stay bounded."""

from pathlib import Path

from prometheus_client import Counter, Gauge, Histogram, start_http_server

from .errors import PasserbyError, first_line
from .storage.disk import free_bytes

FRAMES = Counter("passerby_frames_total", "Frames decoded", ["camera"])
FRAMES_DROPPED = Counter("passerby_frames_dropped_total", "Live frames not looked at, for overload", ["camera"])
RECONNECTS = Counter("passerby_reconnects_total", "Times a live source was lost", ["camera"])
LAST_FRAME = Gauge("passerby_last_frame_timestamp_seconds", "When a live camera last gave a frame", ["camera"])
DETECTION_SECONDS = Histogram("passerby_detection_seconds", "Time to detect people in one frame")
OPEN_TRACKS = Gauge("passerby_open_tracks", "People being followed", ["camera"])
CLUSTERS_PUBLISHED = Counter("passerby_clusters_published_total", "Clusters written to the log", ["camera"])
BY_CAMERA = (FRAMES, FRAMES_DROPPED, RECONNECTS, LAST_FRAME, OPEN_TRACKS, CLUSTERS_PUBLISHED)
CLUSTERS_LOST = Counter("passerby_clusters_lost_total", "Clusters that could not be stored", ["cause"])
SPOOL_BYTES = Gauge("passerby_spool_bytes", "Clusters on disk that wait for the broker")
SPOOL_LIMIT = Gauge("passerby_spool_limit_bytes", "The most that the spool may hold")

LOG_LAG = Gauge("passerby_log_lag_messages", "Cluster messages not yet read", ["stage"])
UNREADABLE_MESSAGES = Counter("passerby_unreadable_messages_total", "Messages set aside as dead letters", ["stage"])
STAGE_FAULTS = Counter("passerby_stage_faults_total", "Steps that failed and will be tried again", ["stage"])

POOL_CLUSTERS = Gauge("passerby_pool_clusters", "Clusters in the trainer's pool")
TRAINING_STEP_SECONDS = Histogram("passerby_training_step_seconds", "Time for one optimiser step", ["part"])
TRAINING_LOSS = Gauge("passerby_training_loss", "TCP loss of the last step", ["part"])
ANCHOR_COSINE = Gauge("passerby_anchor_centroid_cosine", "Mean cosine of labelled anchors and their centroids")
CONFLICT_RATE = Gauge("passerby_conflict_ratio", "Estimated share of batches in which one person is two rivals")
GATE_RESULTS = Counter("passerby_gate_results_total", "Candidate models judged", ["result"])
GATE_SCORE = Gauge("passerby_gate_score", "The last candidate's score on held-back tracks")

GALLERY_CLUSTERS = Gauge("passerby_gallery_clusters", "Clusters that a search can find")
MODEL_SWAPS = Counter("passerby_model_swaps_total", "Times that serving changed model")
MODEL_CREATED = Gauge("passerby_model_created_timestamp_seconds", "When the served model was made; 0 for the base")
SEARCH_SECONDS = Histogram("passerby_search_seconds", "Time to answer a search")
RESPONSES = Counter("passerby_http_responses_total", "Answers of the API", ["code"])
SEARCHABLE_SECONDS = Histogram(
    "passerby_searchable_delay_seconds",
    "From a live cluster's end until a search can find it",
    buckets=(1, 2, 3, 4, 5, 7.5, 10, 30, 60, 300, 1800),
)
REFINED_AT = Gauge("passerby_refinement_timestamp_seconds", "When identities were last refined; 0 for never")
REFINED = Gauge("passerby_refinement_size", "What the last refinement held", ["of"])
LAST_HOUR = Gauge("passerby_last_hour", "Sightings, and an estimate of people, in the last hour", ["of"])
DESCRIBED_CLUSTERS = Gauge("passerby_described_clusters", "Clusters that a search by description covers")
OPEN_CASES = Gauge("passerby_watched_cases", "Cases whose person is being looked out for")
WEBHOOK_WAITING = Gauge("passerby_webhook_waiting_alerts", "Alerts that the webhook has not taken yet")
CLOCK_IN_DOUBT = Gauge("passerby_clock_in_doubt", "1 while a leap of the clock holds up expiry")
DISK_FREE = Gauge("passerby_disk_free_bytes", "Free space where the data folder is")


# A counter that first appears at 1 shows no increase, so the ones that alerts watch start at 0.
for _cause in ("oversized", "no_space", "expired"):
    CLUSTERS_LOST.labels(_cause)
for _stage in ("ingest", "training", "serving", "refining", "expiry", "describing", "watching"):
    STAGE_FAULTS.labels(_stage)
for _reader in ("trainer", "serving"):
    UNREADABLE_MESSAGES.labels(_reader)
for _result in ("passed", "refused"):
    GATE_RESULTS.labels(_result)
for _code in ("200", "429", "500", "503"):
    RESPONSES.labels(_code)


def expose(data: Path, host: str, port: int | None) -> None:
    """Watch the data folder's disk, and serve /metrics for a stage that has no HTTP server of its own."""
    DISK_FREE.set_function(lambda: free_bytes(data))
    if port:
        try:
            start_http_server(port, host)
        except OSError as error:
            raise PasserbyError(
                f"Cannot serve metrics on {host}:{port}: {first_line(error)}. Choose another --metrics-port."
            ) from None
