"""Every setting, validated once. Flags outrank PASSERBY_* variables, which outrank the config file."""

import difflib
import os
import re
import tomllib
from datetime import UTC
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    PrivateAttr,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from .errors import PasserbyError, first_line
from .playback_urls import fill_playback_url
from .records import MAX_CAMERA_CHARACTERS

PREFIX = "PASSERBY_"
MIN_SECRET_CHARACTERS = 16
MAX_RETENTION_DAYS = 36500
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "backbone": "resnet101.a1h_in1k",
        "pooling": "global",
        "crop_height": 224,
        "crop_width": 224,
        "dimension": 128,
        "dropout": 0.5,
        "labelled_per_batch": 2880,
        "clusters_per_batch": 96,
        "crops_per_draw": 10,
        "frozen_stages": 0,
        "camera_aware": False,
        "link_tracks": False,
        "time_links": False,
        "remember_centroids": False,
        "leave_one_out": False,
        "split_switches": False,
        "teacher_momentum": 0.0,
        "whiten": False,
    },
}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _degrees(value: Any) -> Any:
    """--set and variables give text."""
    return int(value) % 360 if isinstance(value, int | str) and re.fullmatch(r"-?\d+", str(value)) else value


Share = Annotated[float, Field(ge=0, le=1)]


class CameraOptions(BaseModel):
    """How a camera's video is read. The site's settings of these names hold for cameras that do not have their own."""

    rotate: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_degrees)] | None = None
    fisheye: bool = False
    frame_rate: float | None = Field(default=None, ge=0.01, le=1000)
    video_stream: int | None = Field(default=None, ge=1)
    path_pattern: str | None = Field(default=None, min_length=1, max_length=500)
    path_timezone: ZoneInfo | None = None


class Camera(CameraOptions):
    """One of the config file's [[cameras]]."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1, max_length=MAX_CAMERA_CHARACTERS)
    url: SecretStr | None = None
    playback_url: SecretStr | None = None
    password_env: str | None = None
    password_file: Path | None = None
    tls_verify: bool = True
    tls_ca_file: FilePath | None = None
    ignore: tuple[tuple[Share, Share, Share, Share], ...] = ()  # left, top, right, bottom, as shares of the frame
    min_person_pixels: int | None = Field(default=None, ge=8)

    @model_validator(mode="after")
    def _check_regions(self) -> Self:
        if any(left >= right or top >= bottom for left, top, right, bottom in self.ignore):
            raise ValueError("Write each region to ignore as [left, top, right, bottom]")
        if self.playback_url:
            fill_playback_url(self.playback_url.get_secret_value(), 0, 1, UTC)
        return self


class Walk(BaseModel):
    """Nobody gets from one of these cameras to the other in less than this."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    between: tuple[str, str]
    seconds: float = Field(ge=0)


class Recipe(BaseSettings):
    """The settings that decide what training makes of the same clusters."""

    seed: int = Field(0, ge=0)
    pool_clusters: int = Field(10_000, ge=8, le=100_000)
    cluster_gap_seconds: float = Field(120, ge=0)
    crop_gap_seconds: float = Field(1, ge=0)
    clusters_per_batch: int = Field(16, ge=0, le=1024)
    crops_per_draw: int = Field(4, ge=1, le=32)
    labelled_per_batch: int = Field(32, ge=1)
    scale: float = Field(14, gt=0)
    learning_rate: float = Field(5e-3, gt=0)
    warmup_steps: int = Field(30, ge=0)
    dropout: float = Field(0.4, ge=0, lt=1)
    passes: float = Field(10, ge=0)
    backbone_min_clusters: int = Field(200, ge=0)
    backbone_min_people: int = Field(25, ge=0)
    frozen_stages: int = Field(1, ge=0)
    teacher_momentum: float = Field(0.998, ge=0, lt=1)
    camera_aware: bool = True
    link_tracks: bool = True
    time_links: bool = True
    remember_centroids: bool = True
    leave_one_out: bool = True
    split_switches: bool = True
    whiten: bool = True


class Settings(Recipe, CameraOptions):  # pyright: ignore[reportIncompatibleVariableOverride]
    """docs/settings.md says what each field does."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    # Site
    data: Path = Path("passerby-data")
    kafka: str | None = Field(None, pattern=r"^[^,\s/]+:\d{1,5}(,[^,\s/]+:\d{1,5})*$")
    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_certificate_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_user: str | None = None
    kafka_password: SecretStr = SecretStr("")
    kafka_sasl: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    topic_prefix: str = Field("passerby", pattern=r"^[A-Za-z0-9_-]{1,100}$")
    models: Path | None = None
    model_store: str | None = None
    retention_days: float | None = Field(None, gt=0, le=MAX_RETENTION_DAYS)
    threads: int = Field(default_factory=usable_cores, ge=1, le=1024)
    timezone: ZoneInfo = ZoneInfo("UTC")
    date_order: Literal["day-first", "month-first"] | None = None
    host: str = "127.0.0.1"
    port: int = Field(8420, ge=1, le=65535)
    metrics_port: int | None = Field(None, ge=1, le=65535)
    log_format: Literal["text", "json"] = "text"

    # Ingest
    cameras: tuple[Camera, ...] = Field((), max_length=1000)
    spool_megabytes: float = Field(2000, gt=0)
    pictures_per_second: float | None = Field(None, ge=0.01, le=1000)
    detector: str = "yolox-nano"
    detector_pixels: int = Field(640 * 360, ge=160 * 160, le=3840 * 2160)
    detections_per_second: float = Field(10 / 3, ge=1, le=240)
    min_track_seconds: float = Field(1, ge=0)
    piece_seconds: float = Field(15, ge=2, le=120)
    crops_per_cluster: int = Field(6, ge=1, le=32)
    min_person_pixels: int = Field(32, ge=8)

    # Model
    preset: Literal["default", "paper"] = "default"
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    pooling: Literal["stripes", "global"] = "stripes"
    crop_height: int = Field(128, ge=32, le=512)
    crop_width: int = Field(64, ge=32, le=512)
    dimension: int = Field(256, ge=8, le=2048)

    # Training
    labelled: Path | None = None
    probe: Path | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    kept_versions: int = Field(5, ge=2)

    # Refining and searching
    refine_minutes: float = Field(10, ge=0)
    refine_clusters: int = Field(100_000, ge=1, le=500_000)
    refine_features: Literal["auto", "pcgrbm", "plain"] = "auto"
    walks: tuple[Walk, ...] = ()
    false_match_rate: float = Field(0.1, gt=0, lt=1)
    describe: bool = False
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr = SecretStr("")

    _origin: tuple[Path, dict[str, Any]] | None = PrivateAttr(None)  # the config file, and the flags

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return PRESETS.get(str(values.get("preset")), {}) | values

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if self.models and not self.models.is_dir():
            raise ValueError(f"models: {self.models} is not a folder. Name the folder that holds your weights")
        if self.data.exists() and not self.data.is_dir():
            raise ValueError(f"data: {self.data} is a file. Name a folder")
        if self.min_track_seconds >= self.piece_seconds:
            raise ValueError("min_track_seconds must be below piece_seconds")
        if len(self.cameras) > len({camera.name for camera in self.cameras}):
            raise ValueError("cameras: two have the same name. Rename one")
        if self.webhook_url and not re.match(r"(?i)https?://[^/\s]", self.webhook_url.get_secret_value()):
            raise ValueError("webhook_url: begin it with https:// or http://")
        if self.webhook_url and len(self.webhook_secret.get_secret_value()) < MIN_SECRET_CHARACTERS:
            raise ValueError(
                f"webhook_secret: alerts are signed with it. Give it {MIN_SECRET_CHARACTERS} characters or more"
            )
        if (self.kafka_ca_file or self.kafka_certificate_file) and not self.kafka_tls:
            raise ValueError("kafka_tls: it is off, so the certificates would go unused. Set kafka_tls = true")
        return self

    def camera(self, name: str) -> Camera:
        camera = next((camera for camera in self.cameras if camera.name == name), None) or Camera(name=name)
        inherited = CameraOptions.model_fields.keys() - camera.model_fields_set
        return camera.model_copy(update={option: getattr(self, option) for option in inherited})

    @property
    def config_file(self) -> Path | None:
        return self._origin[0] if self._origin else None

    def read_again(self) -> "Settings":
        return load_settings(*self._origin) if self._origin else self

    @property
    def backbone_is_frozen(self) -> bool:
        return self.backbone.lower().endswith(".onnx")

    @property
    def recipe(self) -> dict[str, Any]:
        return self.model_dump(include=set(Recipe.model_fields))

    @property
    def architecture(self) -> str:
        """The settings that learnt weights are tied to."""
        return f"{self.backbone}, {self.pooling}, {self.crop_height}x{self.crop_width}, {self.dimension} dimensions"


def load_settings(config: Path | None, flags: dict[str, Any]) -> Settings:
    """Merge the three sources, and put any fault in a user's words."""
    variables = {name.upper().removeprefix(PREFIX).lower() for name in os.environ if name.upper().startswith(PREFIX)}
    _refuse_unknown(variables - {"config"}, f"among the {PREFIX}* variables")
    _refuse_unknown(set(flags), "on the command line")
    config = config or (Path(name) if (name := os.environ.get(PREFIX + "CONFIG")) else None)
    try:
        settings = Settings(**(_read_config(config) if config else {}) | EnvSettingsSource(Settings)() | flags)
    except ValidationError as error:
        raise PasserbyError("\n".join(_explain(fault) for fault in error.errors())) from None
    except SettingsError as error:
        raise PasserbyError(f"A {PREFIX}* variable is not JSON ({error}). Put lists in the config file.") from None
    settings._origin = config and (config, flags)
    return settings


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PasserbyError(
            f"Cannot read the config file {path}: {first_line(error)}. Name a TOML file of `name = value` lines."
        ) from None
    _refuse_unknown(set(values), f"in {path}")
    return values


def _refuse_unknown(names: set[str], where: str) -> None:
    for name in sorted(names - set(Settings.model_fields)):
        close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
        fix = f"Did you mean {close[0]!r}?" if close else "Remove it; docs/settings.md lists the settings."
        raise PasserbyError(f"Unknown setting {name!r} {where}. {fix}")


def _explain(fault: Any) -> str:
    if not fault["loc"]:
        return f"Bad setting {fault['msg'].removeprefix('Value error, ')}."
    name = fault["loc"][0]
    if name in ("cameras", "walks", "kafka_password", "webhook_url", "webhook_secret"):  # the value may hold a password
        place = " ".join(f"number {part + 1}" if isinstance(part, int) else part for part in fault["loc"])
        return f"Bad setting {place}. {fault['msg'].removeprefix('Value error, ')}."
    wanted = "Write it as HOST:PORT" if name == "kafka" else fault["msg"]
    return f"Bad setting {name} = {fault['input']!r}. {wanted}."
