"""What every stage shares. It imports no stage.

The modules at this level are the vocabulary: settings, records, errors and small helpers. The packages are layered, and
each may import only those after it: linking, privacy, site, gallery, models and video, log, storage.
"""

import os

# Libraries read these once, as they load, so they are set before any of them is imported.
for _name, _value in {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "PROMETHEUS_DISABLE_CREATED_SERIES": "true",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads starve the other stages
    "OPENBLAS_NUM_THREADS": "1",  # numpy only multiplies small matrices here
    "OPENCV_IO_MAX_IMAGE_PIXELS": "64000000",
    "OPENCV_LOG_LEVEL": "OFF",
}.items():
    os.environ.setdefault(_name, _value)

# The model hub's HTTP client overflows on a timeout of over 24 days, which is how mirrors write "wait for good".
if (_seconds := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_seconds), 86400))
