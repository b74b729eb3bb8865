import pytest


@pytest.fixture
def write(tmp_path):
    """`write("a,b", "1,2")` makes a file of those lines and returns its path."""

    def write(*lines, name="log.csv", end="\n", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((end.join(lines) + end).encode(encoding))
        return path

    return write
