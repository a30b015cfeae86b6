"""Being installed does no harm, under any pytest and on any platform."""

import pytest

from support import OTHER_PLATFORMS, off_linux, reproducer, write

PLAIN = "def test_plain(): pass\n"
MARKED = "import pytest\n@pytest.mark.bindprobe\ndef test_marked(): pass\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ad_campaign.toml", 'name = "Spring"\nbudget = 100'),
        ("campaign.toml", 'module = "marketing"\nowner = "sales"\n[budget]\ntime = 3'),
        ("qa_campaign.toml", 'suite = "smoke"\nenv = "staging"\nretries = 2'),
        ("ad_campaign.toml", 'module = "banners"\nenv = "staging"\ntime = "morning"'),
        ("campaign.toml", "not TOML at all"),
        ("campaign.toml", ""),
        ("reproducer.toml", 'title = "Of another tool"\n[build]\nimage = "debian"'),
    ],
)
def test_other_peoples_files_are_left_alone(run, tmp_path, name, text):
    write(tmp_path / "test_it.py", PLAIN)
    write(tmp_path / "data" / name, text)
    ran = run()
    assert (ran.code, ran.results) == (0, {"test_plain": "passed"}), ran.output


def test_real_campaigns_are_collected_and_broken_ones_reported(run, tmp_path):
    write(tmp_path / "nightly_campaign.toml", '\ufeffmodule = "binding"\r\nshards = 2\r\n[env]\r\nA = "1"')
    write(tmp_path / "typo_campaign.toml", 'modul = "binding"\nshards = 2')
    write(tmp_path / "quote_campaign.toml", "module = binding")
    write(tmp_path / "ad_campaign.toml", "budget = 100")
    ran = run("--collect-only", "-q")
    assert "nightly_campaign.toml::seed 2" in ran.output and "2 tests collected, 2 errors" in ran.output, ran.output
    assert "unknown field `budget`" in run("ad_campaign.toml").output


@pytest.mark.downloads
@pytest.mark.parametrize("release", ["7.2.2", "6.2.5"])
def test_an_old_pytest_hears_of_the_plugin_only_when_it_asks(with_plugin, tmp_path, release):
    run = with_plugin(f"pytest=={release}", "pluggy==1.0.0")
    write(tmp_path / "test_it.py", PLAIN)
    ran = run()
    assert ran.code == 0 and "bindprobe" not in ran.output.replace(str(tmp_path), ""), ran.output
    flagged = run("--bindprobe")
    write(tmp_path / "test_it.py", MARKED)
    for ran in (flagged, run()):
        assert ran.code == 4 and ran.output.count(f"needs pytest 8 or later, and this is {release}") == 1, ran.output
        assert "Traceback" not in ran.output


@pytest.mark.parametrize("platform", OTHER_PLATFORMS)
def test_off_linux_what_needs_supervising_is_skipped(run, tmp_path, platform):
    write(tmp_path / "test_it.py", PLAIN + MARKED)
    reproducer(tmp_path / "bug", '[[expect]]\nverdict = "crash"')
    write(tmp_path / "campaign.toml", 'suite = "scopes"')
    ran = run("-rs", "--bindprobe-report=out", env=off_linux(platform))
    assert ran.code == 0 and "1 passed, 3 skipped" in ran.output and "needs Linux" in ran.output, ran.output
    ran = run("--bindprobe", env=off_linux(platform))
    assert ran.code == 4 and "needs Linux" in ran.output and "Traceback" not in ran.output
