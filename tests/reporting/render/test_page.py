import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

# Holds the page in a frame as wide as a phone, clicks on headings, and writes down what it sees.
DRIVER = """<pre id="seen"></pre>
<script>
function look(frame) {
  const page = frame.contentDocument;
  const names = () => [...page.querySelector("tbody").querySelectorAll(".name span")]
    .map((cell) => cell.textContent);
  const sorted = (heading) => {
    [...page.querySelectorAll("th button")].find((b) => b.textContent === heading).click();
    return names();
  };
  document.getElementById("seen").textContent = JSON.stringify({
    ranked: names(),
    ascending: sorted("Stored"),
    descending: sorted("Stored"),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: [...page.images].map((image) => image.naturalWidth > 0),
    scripts: page.scripts.length,
    outputs: [...page.querySelectorAll("pre")].map((pre) => pre.textContent),
  });
}
</script>
<iframe width="360" onload="look(this)" srcdoc="PAGE"></iframe>"""
CHROMIUM = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
MARKUP = "</pre><script>document.body.remove()</script><img src=x> & | _ %"


@pytest.fixture
def page(cli, write_run):
    shared = {"samples": MARKUP, "bench": MARKUP, "sizes": {MARKUP: 40, "b": 40}}
    write_run(forgetting=4, **shared)
    write_run(MARKUP, forgetting=1.5, stored=2_000_000, **shared)
    write_run("ewc", {"note": MARKUP}, forgetting=-3, stored=900_000, **shared)
    assert cli("report", "runs", "--title", MARKUP, "--cases", "1").out == "report.html\n"
    return Path("report.html").read_text(encoding="utf-8")


def test_the_page_is_self_contained_and_users_text_stays_text(page):
    assert MARKUP not in page
    assert f"<h1>{html.escape(MARKUP)}</h1>" in page
    assert f"<pre>Stage 2. {html.escape(MARKUP)}" in page
    addresses = re.findall(r'(?:src|href)="([^"]*)', page)
    assert [address.split(",")[0] for address in addresses] == ["data:image/svg+xml;base64"] * 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_it_sorts_and_fits_a_phone(page, tmp_path):
    driver = tmp_path / "driver.html"
    driver.write_text(DRIVER.replace("PAGE", html.escape(page)), encoding="utf-8-sig")
    command = [*CHROMIUM, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom)[1]))
    ewc = f"ewc:note={MARKUP}"
    assert seen["ranked"] == [ewc, MARKUP, "vanilla"]
    assert seen["ascending"] == seen["descending"][::-1] == ["vanilla", ewc, MARKUP]
    assert (seen["overflow"], seen["scripts"], seen["drawn"]) == (0, 1, [True] * 5)
    assert all(MARKUP in output for output in seen["outputs"])
    assert len(seen["outputs"]) == 5


def test_the_page_never_replaces_a_record(cli, write_run):
    result = cli("report", "runs", "--out", write_run() / "result.json")
    assert result.code == 2
    assert "must end in .html" in result.err
