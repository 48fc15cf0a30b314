"""Files, folders and live streams, decoded into timed frames. It may import core."""
