# From the repository's root:
#   docker build -f deploy/Dockerfile -t passerby .
#   docker build -f deploy/Dockerfile -t passerby:cuda --build-arg VARIANT=cuda .
ARG BASE=python:3.12-slim-bookworm
FROM ${BASE}
# PyTorch's default build brings 5 GB of CUDA libraries. Name its CPU wheel index here to leave them out.
ARG TORCH_INDEX=""
ENV PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/passerby
ENV PATH=/opt/passerby/bin:$PATH
RUN if [ -n "$TORCH_INDEX" ]; then pip install --index-url "$TORCH_INDEX" torch torchvision; fi
COPY . /source
RUN pip install /source

ARG VARIANT=cpu
RUN case "$VARIANT" in \
        cpu) ;; \
        cuda) pip uninstall -y faiss-cpu onnxruntime && pip install faiss-gpu "onnxruntime-gpu[cuda,cudnn]" ;; \
        *) echo "VARIANT is cpu or cuda" && exit 1 ;; \
    esac
RUN useradd --uid 10001 --user-group --home-dir /data passerby \
    && install -d -o passerby -g passerby -m 700 /data /models
USER 10001:10001
ENV HOME=/data PASSERBY_DATA=/data/site PASSERBY_HOST=0.0.0.0 PASSERBY_LOG_FORMAT=json
WORKDIR /data
VOLUME /data
EXPOSE 8420
ENTRYPOINT ["passerby"]
CMD ["serve"]
