"""The report shows a study's numbers, and a user's labels as text."""

import base64
import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import ftpl_jax as fj
from ftpl_jax.cli import main
from tests.studies import STUDY, Workplace

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # regret.png has no font for the last character
LABEL = r'_<b onclick="x">$\frac$ & 雨'


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    study = STUDY.replace("learners.perturbed", f"learners.'{LABEL}'").replace(
        "[problem]", "[problem]\nrounds = [6, 12]"
    )
    place = Workplace(tmp_path_factory.mktemp("report"), f"title = '{LABEL}'\n{study}")
    assert place.run() == 0
    assert main(["report", str(place.out)]) == 0
    return place


@pytest.fixture(scope="module")
def sections(place):
    page = (place.out / "report.html").read_text(encoding="utf-8")
    return dict(re.findall(r"<h2[^>]*>(.*?)</h2>(.*?)(?=<h2|</body>)", page, re.DOTALL))


def texts_of_figures(section):
    pictures = (base64.b64decode(data) for data in re.findall(r'base64,([^"]*)', section))
    return [" ".join(ElementTree.fromstring(picture).itertext()) for picture in pictures]


def test_tables_have_the_results_numbers(place, sections):
    results, cells = fj.load(place.out), {title: html.unescape(text) for title, text in sections.items()}
    assert all(
        f"<td>{name}</td><td>{result.regret}</td>" in cells["Regret"] for name, result in results.items()
    )
    line = [results[f"{LABEL}, rounds={rounds}, eta=2"].regret for rounds in (6, 12)]
    assert f"{LABEL}, eta=2</td><td>6 to 12</td><td>{fj.fit_exponent([6, 12], line)}<" in cells["Exponents"]
    better, worse = sorted((name for name in results if "rounds=12" in name), key=lambda n: results[n].regret)
    assert str(results.difference(worse, better)) in cells["Paired differences"]
    assert [cells[title].count("<tr>") for title in ("Slopes", "Oracle audit", "Timings")] == [5, 5, 5]


def test_labels_stay_text_in_the_page_and_its_figures(sections):
    assert not any("<b " in text for text in sections.values())
    figures = {
        title: texts_of_figures(sections[title]) for title in ("Curves", "Bounds", "Settings", "Distribution")
    }
    assert [len(texts) for texts in figures.values()] == [1, 1, 2, 1]
    assert all(LABEL in text for texts in figures.values() for text in texts)


def test_the_page_fetches_nothing(place):
    addresses = re.findall(r'(?:src|href)="(.)', (place.out / "report.html").read_text(encoding="utf-8"))
    assert set(addresses) == {"#", "d"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_every_figure(place, tmp_path):
    frame = tmp_path / "frame.html"
    frame.write_text(
        f"""<iframe src="{(place.out / "report.html").as_uri()}" onload="const page = this.contentDocument;
        const drawn = [...page.images].filter(image => image.naturalWidth);
        document.title = drawn.length + '|' + page.title"></iframe>"""
    )
    flags = (
        "--headless --no-sandbox --disable-background-networking --allow-file-access-from-files --dump-dom"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", frame.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    assert f"<title>5|{LABEL}</title>" in html.unescape(shown)
