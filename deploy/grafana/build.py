"""Writes dashboards/*.json. Needs the `dashboards` extra."""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common

SOURCE = common.DataSourceRef(type_val="prometheus", uid="prometheus")
# Every process exports every metric, so those without labels are taken from the stage that sets them.
TRAIN, SERVE, INGEST = (f'{{job=~"passerby(-{stage})?"}}' for stage in ("train", "serve", "ingest"))


def rate(metric: str, by: str) -> tuple[str, str]:
    return f"sum by ({by}) (rate(passerby_{metric}[$__rate_interval]))", f"{{{{{by}}}}}"


def gauge(metric: str, legend: str = "instance") -> tuple[str, str]:
    return f"passerby_{metric}", f"{{{{{legend}}}}}"


def age(metric: str, legend: str = "instance") -> tuple[str, str]:
    return f"time() - (passerby_{metric} > 0)", f"{{{{{legend}}}}}"


def p95(metric: str, by: str = "instance") -> tuple[str, str]:
    buckets, legend = rate(metric, by)
    return f"histogram_quantile(0.95, {buckets.replace(' by (', ' by (le, ', 1)})", legend


DASHBOARDS = {
    "cameras": [
        ("Frames", "ops", rate("frames_total", "camera")),
        ("Age of the last frame", "s", age("last_frame_timestamp_seconds", "camera")),
        ("Frames dropped", "ops", rate("frames_dropped_total", "camera")),
        ("Reconnects", "ops", rate("reconnects_total", "camera")),
        ("People being followed", "short", gauge("open_tracks", "camera")),
        ("Clusters published", "ops", rate("clusters_published_total", "camera")),
        ("Sightings and people in the last hour (people are an estimate)", "short", gauge("last_hour", "of")),
        ("Detection time, p95", "s", p95(f"detection_seconds_bucket{INGEST}")),
        ("Spool", "bytes", gauge(f"spool_bytes{INGEST}")),
        ("Clusters lost", "ops", rate("clusters_lost_total", "cause")),
        ("Free disk", "bytes", gauge("disk_free_bytes")),
    ],
    "learning": [
        ("Score at the gate", "none", gauge(f"gate_score{TRAIN}")),
        ("Gate results", "ops", rate("gate_results_total", "result")),
        ("Loss", "none", gauge("training_loss", "part")),
        ("Conflict rate", "percentunit", gauge(f"conflict_ratio{TRAIN}")),
        ("Age of the served model", "s", age(f"model_created_timestamp_seconds{SERVE}")),
        ("Clusters in the pool", "short", gauge(f"pool_clusters{TRAIN}")),
        ("Time for a step, p95", "s", p95("training_step_seconds_bucket", "part")),
        ("Age of the last refinement", "s", age(f"refinement_timestamp_seconds{SERVE}")),
        ("The last refinement", "short", gauge("refinement_size", "of")),
    ],
    "search": [
        ("Answers", "reqps", rate("http_responses_total", "code")),
        ("Search time, p95", "s", p95(f"search_seconds_bucket{SERVE}")),
        ("Clusters in the gallery", "short", gauge(f"gallery_clusters{SERVE}")),
        ("From camera to searchable, p95", "s", p95(f"searchable_delay_seconds_bucket{SERVE}")),
        ("Messages not yet read", "short", gauge("log_lag_messages", "stage")),
        ("Model swaps", "ops", rate(f"model_swaps_total{SERVE}", "instance")),
        ("Clusters described", "short", gauge(f"described_clusters{SERVE}")),
        ("Cases being watched", "short", gauge(f"watched_cases{SERVE}")),
        ("Alerts that wait for the webhook", "short", gauge(f"webhook_waiting_alerts{SERVE}")),
        ("Faults", "ops", rate("stage_faults_total", "stage")),
        ("Dead letters", "ops", rate("unreadable_messages_total", "stage")),
        ("Memory", "bytes", ('process_resident_memory_bytes{job=~"passerby.*"}', "{{job}}")),
    ],
}

if __name__ == "__main__":
    for name, panels in DASHBOARDS.items():
        board = dashboard.Dashboard(f"passerby: {name}").uid(f"passerby-{name}").refresh("30s").time("now-6h", "now")
        for title, unit, (query, legend) in panels:
            target = prometheus.Dataquery().expr(query).legend_format(legend).ref_id("A")
            board.with_panel(
                timeseries.Panel()
                .title(title)
                .unit(unit)
                .min(0)
                .datasource(SOURCE)
                .span(12)
                .height(8)
                .with_target(target)
            )
        text = JSONEncoder(sort_keys=True, indent=1).encode(board.build())
        Path(__file__).with_name("dashboards").joinpath(f"{name}.json").write_text(text + "\n")
