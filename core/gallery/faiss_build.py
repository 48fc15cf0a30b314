"""Which build of FAISS is in use. Light to import."""

from importlib.metadata import distributions


def faiss_build() -> str:
    if not any(distributions(name="faiss-gpu")):
        return "faiss-cpu"
    from .index import gpus

    return "faiss-gpu" if gpus() else "faiss-gpu, on the CPU as there is no GPU, or device is cpu"
