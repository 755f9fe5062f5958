"""Redraw the README's picture from the sample. It needs Playwright and Chromium.

python -m scripts.draw_worst_pairs docs/worst-pairs.png
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import corpusscore
from corpusscore.commands.load import Run
from tests.support.browser import chromium

SAMPLE = Path(__file__).resolve().parents[1] / "data_samples"
REASONS = ("misaligned", "length", "wrong_language", "garbled", "untranslated", "swapped", "numbers")
PAGE = """<!doctype html><meta charset="utf-8">
<body style="margin:0;background:#fff;color:#1c2128;font-family:system-ui,'Noto Sans',sans-serif">
<main style="padding:14px 16px 6px">{}</main>"""


def worst_of_each_reason(run: Run) -> str:
    worst = run.worst(500)
    first_reasons = worst.reasons.str[0]
    return worst[first_reasons.isin(REASONS) & ~first_reasons.duplicated()]._repr_html_()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--run", type=Path, help="a finished run on the sample, to save scoring it again")
    arguments = parser.parse_args()
    sides = SAMPLE / "sample.en", SAMPLE / "sample.de"
    run = corpusscore.load(arguments.run) if arguments.run else corpusscore.score(*sides)
    with TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder) / "pairs.html"
        path.write_text(PAGE.format(worst_of_each_reason(run)), encoding="utf-8")
        page = browser.new_page(viewport={"width": 980, "height": 600}, device_scale_factor=1.5)
        page.goto(path.as_uri())
        page.locator("main").screenshot(path=arguments.picture)


if __name__ == "__main__":
    main()
