"""The page, in a real browser."""

import pytest

from support import cli, reproducer

MARKUP = "<img src=x onerror=document.title='run'></pre><script>document.title='run'</script>"


@pytest.fixture
def visit(browser, tmp_path):
    def open_report(*arguments, **options):
        cli(*arguments, "--report", tmp_path / "report")
        page = browser.new_page(**options)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report/index.html").as_uri())
        assert requests == [page.url]
        return page

    return open_report


def test_the_example_shows_both_releases_the_failing_line_and_the_merged_stack(visit):
    page = visit("replay", "--examples", "-k", "unnamed")
    assert page.inner_text("h1") == "2 of 2 expectations held"
    bad, good = page.locator("#summary tbody tr").all_inner_texts()
    assert ("mxnet==1.0.0.post4" in bad, bad.count("std::out_of_range"), "mxnet==1.9.1" in good) == (True, 2, True)
    page.click("#summary a")
    card = page.locator("article:target")
    assert card.locator("mark").inner_text().strip() == "model.forward(batch, is_train=True)"
    assert "libmxnet.so" in card.locator(".frame.culprit").inner_text()
    assert "switch_bucket" in " ".join(card.locator(".frame.python").all_inner_texts())
    folded = card.locator(".stack details").first
    assert not folded.locator(".frame").first.is_visible()
    folded.locator("summary").press("Enter")
    assert folded.locator(".frame").first.is_visible()


def test_failures_come_first_and_what_was_not_checked_says_so(visit, tmp_path):
    reproducer(tmp_path / "all/a", '[[expect]]\nverdict = "crash"')
    reproducer(tmp_path / "all/b", '[[expect]]\nverdict = "ok"')
    reproducer(tmp_path / "all/c", 'setup = "echo no compiler; false"\n[[expect]]\nverdict = "ok"')
    page = visit("replay", tmp_path / "all")
    assert page.locator("#summary .badge").all_inner_texts() == ["fails", "unchecked", "holds"]
    assert page.inner_text(".differences") == "verdict: expected ok, observed crash"
    assert "no compiler" in page.inner_text("article.unchecked")


def test_markup_stays_text(visit, tmp_path):
    manifest = f'title = "{MARKUP}"\nsource = "javascript:alert(1)"\n[[expect]]\nverdict = "ok"'
    text = f'print("{MARKUP}")\nraise ValueError("{MARKUP}")'
    page = visit("replay", reproducer(tmp_path / '"><img src=x>', manifest, text))
    assert page.locator("img, script, a[href^=javascript]").count() == 0
    for place in ("h2", "mark", ".stdout pre", "dl"):
        assert MARKUP in page.inner_text(place)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_hang_lists_its_threads_and_fits_a_phone(visit, script, scheme):
    path = script("import threading\nthreading.Thread(target=lib.deadlock).start()\nlib.deadlock()")
    page = visit("run", path, "--timeout", "2", color_scheme=scheme, viewport={"width": 380, "height": 800})
    assert page.locator(".stack").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
