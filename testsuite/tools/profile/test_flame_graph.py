"""The flame graph, in headless Chromium."""
import contextlib
import os
import shutil

import pytest

from harness import command, output, run, wait_until

# Without Selenium, the need of the browser fixture is unmet.
with contextlib.suppress(ImportError):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.by import By
    from selenium.webdriver.common.keys import Keys

STACKS = """\
main;parse;lex 300
main;parse;parse;operator[] 100
main;parse;tiny 1
main;render;lex 100
main;render;write;vfs_write_[k] 499
"""
HOSTILE = ["<script>", "</script><script>document.title='ran'</script>", "<img src=x onerror=document.title='ran'>", "<!--<script>",
           '"\\u0041&amp', "__proto__"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update",
                 "disable-sync", "host-resolver-rules=MAP * ~NOTFOUND", "window-size=1024,700",
                 f"user-data-dir={tmp_path_factory.mktemp('chromium')}", *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument("--" + flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        driver.get(path.as_uri())

    def __getitem__(self, name):
        return self.driver.find_element(By.ID, name)

    def boxes(self, selector="div"):
        """The text of each, with its width as a percentage, from the bottom up and from the left."""
        return [tuple(box) for box in self.driver.execute_script("""
            const graph = document.getElementById("graph");
            return [...graph.querySelectorAll(arguments[0])].map(box => [box.textContent, box.getBoundingClientRect()])
                .sort(([, a], [, b]) => b.top - a.top || a.left - b.left)
                .map(([text, place]) => [text, Math.round(100 * place.width / graph.clientWidth)]);""", selector)]

    def click(self, name):
        next(box for box in self["graph"].find_elements(By.TAG_NAME, "div") if box.text == name).click()

    def search(self, text):
        self["search"].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, text)
        return self["matched"].text

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture
def show(browser, tmp_path):
    def make(stacks, *arguments):
        output("profile", "--import", "-", "-o", tmp_path / "flame.html", *arguments, input=stacks)
        return Page(browser, tmp_path / "flame.html")
    yield make
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_zoom(show):
    page = show(STACKS)
    whole = page.boxes()
    assert whole == [("all", 100), ("main", 100), ("parse", 40), ("render", 60), ("lex", 30), ("parse", 10), ("", 0), ("lex", 10),
                     ("write", 50), ("operator[]", 10), ("vfs_write", 50)]
    assert not page["reset"].is_enabled()
    page.click("render")
    assert page.boxes() == [("all", 100), ("main", 100), ("render", 100), ("lex", 17), ("write", 83), ("vfs_write", 83)]
    assert page["details"].text == "render: 599 samples (59.9%), 0 of its own"
    for leave in (lambda: page.click("all"), page["reset"].click, lambda: page.press(Keys.ESCAPE)):
        page.click("write")
        assert len(page.boxes()) == 5
        leave()
        assert page.boxes() == whole


def test_search(show):
    page = show(STACKS)
    page.press("/", "LEX")
    assert (page["matched"].text, page.boxes(".match")) == ("Matched 400 samples (40.0%)", [("lex", 30), ("lex", 10)])
    assert page.search("parse") == "Matched 401 samples (40.1%)"
    assert page.search("^(write|tiny)$") == "Matched 500 samples (50.0%)"
    assert page.search("operator[") == "Matched 100 samples (10.0%)"
    assert (page.search("absent"), page.boxes(".match")) == ("Matched 0 samples (0.0%)", [])
    page.search("lex")
    page.click("render")
    assert page.boxes(".match") == [("lex", 17)]
    assert (page.search(""), page.boxes(".match")) == ("", [])


def test_innermost_first_and_resizing(show, browser):
    page = show(STACKS)
    page["invert"].click()
    assert page.boxes()[:4] == [("all", 100), ("vfs_write", 50), ("lex", 40), ("operator[]", 10)]
    before = page["graph"].size["width"]
    browser.set_window_size(700, 700)
    wait_until(lambda: page["graph"].size["width"] < before and page.boxes()[0] == ("all", 100))
    browser.set_window_size(1024, 700)


def test_names_stay_text(show, browser):
    page = show(";".join(HOSTILE) + " 1\n", "--title", "</title><script>")
    assert [text for text, _ in page.boxes()] == ["all", *HOSTILE]
    assert browser.title == page["title"].text == "</title><script>"
    assert (len(browser.find_elements(By.TAG_NAME, "script")), browser.find_elements(By.TAG_NAME, "img")) == (2, [])
    page.click("<script>")
    assert page["details"].text == "<script>: 1 sample (100.0%), 0 of its own"
    page.search("^<script>")
    assert page.boxes(".match") == [("<script>", 100)]


def test_a_deep_graph_opens_at_its_root(show):
    page = show(";".join(f"f{i}" for i in range(3000)) + " 1\n")
    assert len(page.boxes()) == 3001
    assert page.driver.execute_script("""
        const place = document.querySelector("main").getBoundingClientRect();
        return document.elementFromPoint(place.left + 50, place.bottom - 8).textContent;""") == "all"


def test_a_real_function_named_script(host_bpf, browser, build_target, tmp_path):
    program = tmp_path / "renamed"
    output("--redefine-sym", "seventy=<script>", build_target("shares", "-fomit-frame-pointer"), program, program="objcopy")
    assert run("profile", "--depth", 3, "-o", tmp_path / "flame.html", "-c", command(program, "work", 5)).returncode == 0
    page = Page(browser, tmp_path / "flame.html")
    assert 60 < dict(page.boxes())["<script>"] < 80
    assert "user stacks truncated at the limit" in page["notes"].text
    page.search("[truncated]")
    assert {text for text, _ in page.boxes(".match")} - {""} == {"[truncated]"}
    page.click("<script>")
    assert dict(page.boxes())["<script>"] == 100 and page["details"].text.startswith("<script> [renamed]: ")
    assert browser.get_log("browser") == []
