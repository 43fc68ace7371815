import io
import json
import os
import re
import shutil
import subprocess

import docx
import pytest
import typst
from docx.shared import Pt
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import geostat as gs
from geostat.exceptions import InputError
from geostat.report.document import Document, render_pdf

pytestmark = pytest.mark.slow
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
def test_every_kind_of_study_renders_with_no_stray_python(n, classes, options):
    frame = gs.datasets.simulate(n, classes=classes).frame
    found = gs.validate(frame, label="label", progress=False, **options)
    text = " ".join(page.extract_text() for page in PdfReader(io.BytesIO(found.to_pdf())).pages)
    assert "gives no verdicts" in text
    assert not re.search(r"\b(nan|inf|np\.\w+)\b|[{}]", text)


def test_word_has_the_same_content_as_real_headings_tables_and_pictures(report):
    content = json.loads(report.to_json())["document"]
    blocks = [
        *content["overview"],
        *(block for section in content["sections"] for block in section["blocks"]),
    ]
    file = docx.Document(io.BytesIO(report.to_docx()))
    headings = [each.text for each in file.paragraphs if each.style.name == "Heading 1"]
    assert headings == [f"{k}. {section['title']}" for k, section in enumerate(content["sections"], 1)]
    cells = [[[cell.text for cell in row.cells] for row in table.rows] for table in file.tables]
    tables = [block for block in blocks if block["kind"] == "grid"]
    assert cells == [[line for line in [table["header"], *table["rows"]] if line] for table in tables]
    assert len(file.inline_shapes) == sum(block["kind"] == "chart" for block in blocks)
    assert {block["text"] for block in blocks if block["kind"] == "text"} <= {p.text for p in file.paragraphs}
    assert file.paragraphs[0].text == TITLE
    assert not file.element.body.xpath(".//w:fldSimple | .//w:instrText | .//w:hyperlink")


def test_word_takes_the_styles_of_a_template_and_none_of_its_text(report, tmp_path):
    own = docx.Document()
    own.styles["Heading 1"].font.size = Pt(23)
    own.sections[0].header.paragraphs[0].text = "Quality office"
    own.add_paragraph("Last year's report")
    own.save(tmp_path / "house.docx")
    report.to_docx(tmp_path / "report.docx", template=tmp_path / "house.docx")
    file = docx.Document(tmp_path / "report.docx")
    assert (file.styles["Heading 1"].font.size.pt, file.sections[0].header.paragraphs[0].text) == (
        23,
        "Quality office",
    )
    assert "Last year's report" not in [each.text for each in file.paragraphs]


def test_the_first_page_is_one_page_in_word(report, tmp_path):
    if shutil.which("soffice") is None:
        pytest.skip("LibreOffice is not installed")
    (tmp_path / "report.docx").write_bytes(report.to_docx())
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "pdf", "report.docx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "anything complies" in " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds a report.docx, which would then be out of date"),
        ({"template": "report.docx"}, "one of the inputs"),
        ({"template": "absent.docx"}, "Cannot read .* as a Word document"),
        ({"docx": True, "figures": "jpeg"}, "'png', 'svg', 'pdf'"),
    ],
)
def test_a_save_that_would_lose_or_outdate_a_word_file_is_refused(
    report, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    docx.Document().save("report.docx")
    with pytest.raises(InputError, match=message):
        report.save(tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["report.docx"]


@pytest.mark.parametrize(("title", "is_read"), [("Größe, βήτα, риск", False), ("危険", True)])
def test_the_machines_fonts_are_read_only_for_a_script_that_ours_lack(monkeypatch, title, is_read):
    asked, fonts = [], typst.Fonts
    monkeypatch.setattr(typst, "Fonts", lambda **options: asked.append(options) or fonts(**options))
    render_pdf(Document(title, "", [], [], ""))
    assert [options["include_system_fonts"] for options in asked] == [is_read]
