"""The process that siglip.py starts. It answers each list of texts or pictures with their vectors, or with an error."""

import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..errors import DownloadFailed, described, first_line
from ..images import decode_image
from ..records import digest
from ..storage.files import atomic_write
from .embedder import l2_normalise
from .siglip import NAME, REPOSITORY
from .usual_descriptions import usual_descriptions
from .weights import cache_folder

SIDE, TOKENS, PADDING = 224, 64, 1
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# Both were chosen on the captions of Market-1501's training people that are in CUHK-PEDES's validation set.
LEAST_SHAPE = 0.75  # width over height; a narrower crop is padded with grey before it is stretched to a square
KEPT_IN_FLOATS = "layers.10.mlp.fc2"  # its input has a few huge values, which 8 bits cannot hold with the rest

Encode = Callable[[list[Any]], np.ndarray]


def _folder(models: str) -> Path:
    if models and (local := Path(models, NAME)).is_dir():
        return local
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    with suppress(OSError):
        cached = Path(snapshot_download(REPOSITORY, allow_patterns=FILES, local_files_only=True))
        if all((cached / each).exists() for each in FILES):
            return cached
    try:
        return Path(snapshot_download(REPOSITORY, allow_patterns=FILES))
    except Exception as error:  # the hub's client has errors of many kinds
        raise DownloadFailed(
            f"Cannot download {REPOSITORY}: {first_line(error)}. Copy it into PASSERBY_MODELS as {NAME}."
        ) from None


def _network(kind: Any, folder: Path) -> Any:
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    return kind.from_pretrained(folder, use_safetensors=True).eval().requires_grad_(False)


def picture_encoder(folder: Path, threads: int) -> Encode:
    import cv2
    import torch
    from transformers import SiglipVisionModel

    from .int8_linear import quantise

    def standardised(picture: np.ndarray) -> torch.Tensor:
        margin = max(0, round((LEAST_SHAPE * picture.shape[0] - picture.shape[1]) / 2))
        padded = cv2.copyMakeBorder(picture, 0, 0, margin, margin, cv2.BORDER_CONSTANT, value=(128, 128, 128))
        pixels = cv2.resize(padded, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        return torch.from_numpy(pixels[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1)

    def encode(jpeg: bytes) -> np.ndarray:
        torch.set_num_threads(1)  # threads that share one picture stall whenever a core is busy
        return network(pixel_values=standardised(decode_image(jpeg, "A crop"))).pooler_output[0].numpy()

    torch.set_num_threads(1)
    network, workers, rng = _network(SiglipVisionModel, folder), ThreadPoolExecutor(threads), np.random.default_rng(0)
    blotches = torch.cat(
        [standardised(rng.integers(0, 256, (2 * side, 2 * side, 3), np.uint8)) for side in (2, 4, 8, 16)]
    )
    quantise(
        network, lambda name: "encoder" in name and KEPT_IN_FLOATS not in name, lambda: network(pixel_values=blotches)
    )
    return lambda jpegs: l2_normalise(np.array(list(workers.map(encode, jpegs))))


def text_encoder(folder: Path, threads: int) -> Encode:
    import torch
    from tokenizers import Tokenizer
    from transformers import SiglipTextModel

    network, tokenizer = _network(SiglipTextModel, folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    torch.set_num_threads(min(threads, 2))

    def encode(text: str) -> np.ndarray:
        """A text that is too long for the model is taken in parts."""
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"['-]", "", text.lower())))  # as it was trained
        tokens = tokenizer.encode(words, add_special_tokens=False).ids
        parts = [each.tolist() for each in np.array_split(tokens, 1 + len(tokens) // TOKENS)]
        padded = torch.tensor([each + [PADDING] * (TOKENS - len(each)) for each in parts])
        return l2_normalise(network(input_ids=padded).pooler_output.numpy()).mean(0)

    usual = usual_descriptions()
    if not (saved := cache_folder() / f"{NAME}-texts-{digest(usual)}.npy").exists():
        with atomic_write(saved) as file:
            np.save(file, [encode(each) for each in usual])
    known, mean = dict(zip(usual, vectors := np.load(saved))), vectors.mean(0)
    return lambda texts: np.array([known[each] if each in known else encode(each) for each in texts]) - mean


def main(descriptor: str, kind: str, threads: str, niceness: str, models: str) -> None:
    os.nice(int(niceness))
    connection, encode = Connection(int(descriptor)), None
    with suppress(EOFError, ConnectionError):
        while True:
            items = msgspec.msgpack.decode(connection.recv_bytes())
            try:
                encode = encode or {"texts": text_encoder, "pictures": picture_encoder}[kind](
                    _folder(models), int(threads)
                )
                answer = encode(items).astype("<f4").tobytes()
            except Exception as error:
                answer = described(error)
            connection.send_bytes(msgspec.msgpack.encode(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
