import io
import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import geostat as gs

NAMES = [
    "<script>alert(1)</script>",
    '<img src="//x.invalid/a" onerror="alert(2)">',
    '#panic("x") $\\frac{$ *b*',
]
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
TITLE = '</title><script>alert(3)</script> #read("report.typ") {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    plan = tmp_path_factory.mktemp("plan") / "plan.toml"
    plan.write_text(
        f"title = '{TITLE}'\nintended_use = '{TITLE}'\nalpha = 0.15\n[limits]\nmin_class_recall = 0.5"
    )
    frame = gs.datasets.simulate(3000, classes=NAMES, spread=4.0).frame.assign(site=NAMES * 1000)
    return gs.validate(frame, label="label", plan=plan, subgroups="site", progress=False)


@pytest.mark.slow
def test_a_browser_shows_users_text_runs_nothing_and_fetches_nothing(report, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    # Without the page's own security policy, only the escaping stands between the names and the browser.
    html, removed = re.subn(r'<meta http-equiv="Content-Security-Policy".*?>', "", report.to_html())
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    requests, dialogs = [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.title() == TITLE
        assert all(name in page.inner_text("main") for name in NAMES)
        assert page.locator("script").count() == 0
        assert page.evaluate("document.images.length > 4 && [...document.images].every(i => i.naturalWidth)")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert (removed, dialogs) == (1, [])
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]


def test_the_pdf_shows_users_text_as_typed_and_the_figures_of_the_json(report):
    pages = ["".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(report.to_pdf())).pages]
    assert all("".join(text.split()) in "".join(pages) for text in [TITLE, *NAMES])
    assert f"{report.figures['deferral']['automated_error']['estimate']:.1%}" in pages[0]
    assert "doesnotsaythatanythingcomplies" in pages[0]
    assert report.figures["provenance"]["calibrator_sha256"] in "".join(pages)


def test_what_the_plan_leaves_out_is_shown_as_missing(report):
    blocks = json.loads(report.to_json())["document"]["sections"][1]["blocks"]
    assert [block["tone"] for block in blocks if block["kind"] == "text"] == ["body", "missing", "missing"]


@pytest.mark.parametrize(
    ("n", "classes", "options"),
    [
        (40, 2, {}),
        (600, 10, {"scale": "logit", "alpha": dict.fromkeys(range(10), 0.3)}),
        (300, 2, {"raw": True}),
        (
            300,
            2,
            {"calibrator": gs.calibrators.TemperatureCalibrator(inverse_temperature=0.5, classes=[0, 1])},
        ),
        (300, 2, {"calibrator": gs.calibrators.GeometricCalibrator(A=[[0.5]], b=[0], classes=[0, 1])}),
    ],
)
@pytest.mark.slow
def test_every_kind_of_study_renders_with_no_stray_python(n, classes, options):
    frame = gs.datasets.simulate(n, classes=classes).frame
    found = gs.validate(frame, label="label", progress=False, **options)
    text = " ".join(page.extract_text() for page in PdfReader(io.BytesIO(found.to_pdf())).pages)
    assert "gives no verdicts" in text
    assert not re.search(r"\b(nan|np\.\w+)\b", text)
