import pytest

from support import wheel, write


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts real wheels in an index of the test's own, which is then the user's."""
    index = tmp_path / "index"
    index.mkdir()
    monkeypatch.setenv("PIP_INDEX_URL", index.as_uri())
    monkeypatch.setenv("BINDPROBE_CACHE", str(tmp_path / "cache"))

    def add(name, releases, requires=()):
        for version, code in releases.items():
            wheel(index / name, name, version, code, requires)
        links = (f'<a href="{path.name}">{path.name}</a>' for path in (index / name).glob("*.whl"))
        write(index / name / "index.html", "\n".join(links))

    return add
