"""The setting `path_pattern`, for layouts that the general rule gets wrong."""

import re

from ...core.errors import UnclearRecordings
from .path_times import MONTHS

CODES = {
    "Y": r"\d{4}",
    **dict.fromkeys("yMS", r"\d\d"),
    **dict.fromkeys("mdHI", r"\d\d?"),
    "b": f"(?i:{'|'.join(MONTHS)})",
    "p": "(?i:[ap]m)",
    "f": r"\d{1,9}",
    "s": r"\d{10}",
    "z": r"Z|[+-]\d\d[:_]?\d\d",
}
MAX_WILDCARDS = 6  # matching takes time to this power


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """It matches the end of a path, with or without its suffix. Where a code comes twice, the first counts."""
    seen: set[str] = set()
    parts = []
    for token in re.findall(r"%.?|\{camera}|\*+|.", pattern, re.DOTALL):
        if token == "{camera}" or (token[0] == "%" and token[1:] in CODES):
            form = CODES.get(token[1:], "[^/]+?")
            name = {"{camera}": "camera", "%I": "H"}.get(token, token[1:])
            parts.append(f"(?:{form})" if name in seen else f"(?P<{name}>{form})")
            seen.add(name)
        elif token[0] == "%" and token != "%%":
            raise UnclearRecordings(
                f"path_pattern has the unknown code {token}. Use {' '.join('%' + c for c in CODES)}."
            )
        else:
            parts.append("[^/]*?" if token[0] == "*" else re.escape(token[0]))
    has_time = "s" in seen or bool(seen & {"Y", "y"} and seen & {"m", "b"} and seen >= {"d", "H"})
    if not has_time and "camera" not in seen:
        raise UnclearRecordings(
            "path_pattern tells no camera and no whole time. Give it {camera}, or %Y, %m, %d and %H."
        )
    if not has_time:  # the files' own times are used
        parts = [re.sub(r"^\(\?P<(?!camera)\w+>", "(?:", each) for each in parts]
    if sum("[^/]" in each for each in parts) > MAX_WILDCARDS:
        raise UnclearRecordings(f"path_pattern has over {MAX_WILDCARDS} wildcards. Write more of it out.")
    return re.compile(rf"(?:^|(?<=/)){''.join(parts)}(?:\.\w+)?$")
