"""How large logs may be: far above real ones, and low enough to refuse before memory runs out."""

from offenv.core.errors import InputError

LIMITS = {
    "files": 100_000,
    "bytes": 8_000_000_000,  # of one file
    "columns": 10_000,
    "lines": 50_000_000,  # of one text file, the empty ones too
    "rows": 20_000_000,
    "numbers": 250_000_000,  # in the columns that are read
}


def check_size(where: object, **counts: int) -> None:
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise InputError(f"{where}: over the limit of {LIMITS[what]:,} {what}. Use a part of the logs.")
