"""Every Prometheus metric. Labels are stages, camera names and fixed words, so they stay bounded."""

from prometheus_client import Counter, Gauge, Histogram, start_http_server

from .errors import PasserbyError, first_line

FRAMES = Counter("passerby_frames_total", "Frames decoded", ["camera"])
FRAMES_DROPPED = Counter("passerby_frames_dropped_total", "Live frames not looked at, for overload", ["camera"])
RECONNECTS = Counter("passerby_reconnects_total", "Times a live source was lost", ["camera"])
LAST_FRAME = Gauge("passerby_last_frame_timestamp_seconds", "When the last frame was decoded", ["camera"])
DETECTION_SECONDS = Histogram("passerby_detection_seconds", "Time to detect people in one frame")
OPEN_TRACKS = Gauge("passerby_open_tracks", "People being followed", ["camera"])
CLUSTERS_PUBLISHED = Counter("passerby_clusters_published_total", "Clusters written to the log", ["camera"])

LOG_LAG = Gauge("passerby_log_lag_messages", "Cluster messages not yet read", ["stage"])
UNREADABLE_MESSAGES = Counter("passerby_unreadable_messages_total", "Messages that were skipped", ["stage"])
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


def expose(host: str, port: int | None) -> None:
    """Serve /metrics for a stage that has no HTTP server of its own."""
    if port:
        try:
            start_http_server(port, host)
        except OSError as error:
            raise PasserbyError(
                f"Cannot serve metrics on {host}:{port}: {first_line(error)}. Choose another --metrics-port."
            ) from None
