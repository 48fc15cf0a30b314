"""Pretrained weights: looked for in the `models` folder, else downloaded once into the user's cache."""

from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..errors import DownloadFailed, PasserbyError
from ..settings import Settings
from ..storage.files import sha256_of


def cache_folder() -> Path:
    return user_cache_path("passerby", ensure_exists=True)


def find_or_download(name: str, url: str, sha256: str, folder: Path | None) -> Path:
    for place in (folder, cache_folder()):
        if place and (path := place / name).exists():
            if sha256_of(path) != sha256:
                raise PasserbyError(f"{path} fails its checksum. Replace it with {url}")
            return path
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        downloader: Any = pooch.HTTPDownloader(timeout=15)
        return Path(pooch.retrieve(url, f"sha256:{sha256}", name, cache_folder(), downloader=downloader))
    except (OSError, ValueError) as error:
        raise DownloadFailed(
            f"{name} is not {f'in {folder}' if folder else 'on this machine'}, and its download failed "
            f"({type(error).__name__}).\nPut {url} in a folder and name the folder in PASSERBY_MODELS."
        ) from None


def local_backbone_weights(settings: Settings) -> Path | None:
    path = settings.models / f"{settings.backbone}.safetensors" if settings.models else None
    return path if path and path.exists() else None
