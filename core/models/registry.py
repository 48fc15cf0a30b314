"""Model versions: their checksummed files, and their records in the log."""

import hashlib
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import fsspec

from ..errors import PasserbyError, first_line
from ..log import Log, Topic
from ..records import ModelChoice, ModelFile, ModelVersion, digest
from ..settings import Settings
from ..storage.files import atomic_write, private_folder
from .embedder import Backbone, Embedder, Head, folds_from_bytes, folds_to_bytes
from .onnx_export import exported_base
from .onnx_runtime import read_onnx
from .versions import BASE, CHOICE_KEY, Versions, read_versions


def base_model(settings: Settings) -> Embedder:
    """The starting model, with nothing learnt from the site."""
    if settings.backbone_is_frozen:
        backbone = Backbone(read_onnx(Path(settings.backbone)), settings.threads, settings.backbone)
        return Embedder(BASE, backbone, Head.untrained(backbone.features, backbone.features))
    exported = exported_base(settings)
    backbone = Backbone(read_onnx(exported), settings.threads, str(exported))
    return Embedder(BASE, backbone, Head.untrained(backbone.features, settings.dimension))


class ModelRegistry:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log, self._settings = log, settings
        try:
            files, self._folder = fsspec.url_to_fs(
                settings.model_store or str(private_folder(settings.data / "models").absolute())
            )
        except (ImportError, ValueError) as error:
            raise PasserbyError(f"Bad setting model_store: {first_line(error)}. Give a folder or fsspec URL.") from None
        self._files: Any = files

    def versions(self) -> Versions:
        return read_versions(self._log)

    def load(self, name: str | None = None, reuse: Embedder | None = None) -> Embedder:
        """A version by name, or the served one. `reuse` lends its backbone, if that is the same."""
        versions = self.versions()
        version = self._find(versions, name or versions.served)
        if version is None:
            return base_model(self._settings)
        if reuse and reuse.backbone.sha256 == version.backbone.sha256:
            backbone = reuse.backbone
        else:
            backbone = Backbone(self._read(version.backbone), self._settings.threads)
        head = Head.from_bytes(self._read(version.head))
        folds = folds_from_bytes(self._read(version.folds)) if version.folds else ()
        return Embedder(version.name, backbone, head, version.created, folds)

    def publish(
        self,
        model: Embedder,
        lineage: int,
        clusters: int,
        scores: dict[str, float],
        base_scores: dict[str, float] | None = None,
        champion: str = "",
    ) -> ModelVersion:
        """Files first, so that whoever reads the record finds them. Then the oldest versions go."""
        backbone, head = self._write(model.backbone.onnx, ".onnx"), self._write(model.head.to_bytes(), ".safetensors")
        folds = self._write(folds_to_bytes(model.folds), ".safetensors") if model.folds else None
        number = 1 + max((int(name[1:].split("-")[0]) for name in self.versions().kept), default=0)
        name = f"v{number}-{digest(backbone, head)[:6]}"
        version = ModelVersion(
            name, time.time(), backbone, head, lineage, clusters, scores, base_scores or {}, champion, folds
        )
        self._log.put(Topic.MODELS, name, version)
        versions = self.versions()
        self._keep_only({*list(versions.kept)[-self._settings.kept_versions :], versions.served, versions.champion})
        return version

    def pin(self, name: str | None) -> None:
        """Serve this version whatever the trainer publishes; None follows the trainer again."""
        versions = self.versions()
        if name:
            self.load(name)  # never pin what cannot be served
        self._log.put(Topic.CHOICE, CHOICE_KEY, replace(versions.choice, pinned=name))

    def roll_back(self) -> str:
        versions = self.versions()
        if versions.served == BASE:
            raise PasserbyError("The base model is served, and nothing came before it. See `passerby models`.")
        names = [BASE, *versions.kept]
        self.pin(earlier := names[names.index(versions.served) - 1])
        return earlier

    def reset(self) -> None:
        """Delete every learnt version. A trainer sees this, and starts again from the base."""
        self._log.put(Topic.CHOICE, CHOICE_KEY, ModelChoice(resets=self.versions().choice.resets + 1))
        self._keep_only(set())

    def copy_to(self, other: "ModelRegistry") -> None:
        for version in self._log.table(Topic.MODELS, ModelVersion).values():
            try:
                for file in version.files:
                    other._write(self._read(file), Path(file.name).suffix)
            except PasserbyError:
                if version.name in self._log.table(Topic.MODELS, ModelVersion):
                    raise
            else:  # unless the trainer dropped it meanwhile
                other._log.put(Topic.MODELS, version.name, version)

    @staticmethod
    def _find(versions: Versions, name: str) -> ModelVersion | None:
        if name != BASE and name not in versions.kept:
            raise PasserbyError(f"There is no model {name!r}. Choose from {', '.join([BASE, *versions.kept])}.")
        return versions.kept.get(name)

    def _keep_only(self, names: set[str]) -> None:
        published = self._log.table(Topic.MODELS, ModelVersion).values()
        in_use = {file for each in published if each.name in names for file in each.files}
        for each in published:
            if each.name not in names:
                self._log.put(Topic.MODELS, each.name, None)
                for file in set(each.files) - in_use:
                    with suppress(FileNotFoundError):
                        self._files.rm_file(self._path(file))

    def _write(self, data: bytes, suffix: str) -> ModelFile:
        checksum = hashlib.sha256(data).hexdigest()
        file = ModelFile(checksum[:32] + suffix, checksum)
        self._files.makedirs(self._folder, exist_ok=True)
        # A node may be reading a backbone that this version shares.
        with atomic_write(self._path(file), f"{self._folder}/partial", self._files) as out:
            out.write(data)
        return file

    def _read(self, file: ModelFile) -> bytes:
        try:
            data = self._files.cat_file(self._path(file))
        except OSError as error:
            raise PasserbyError(
                f"Cannot read the model file {self._path(file)}: {first_line(error)}. "
                "Give every stage the same --data or model_store."
            ) from None
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise PasserbyError(
                f"{self._path(file)} fails its checksum. Restore it, or run `passerby models rollback`."
            )
        return data

    def _path(self, file: ModelFile) -> str:
        return f"{self._folder}/{Path(file.name).name}"
