import base64
import io

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from simgen.reports import page
from simgen.reports.mosaic import mosaic


def content(uri):
    return io.BytesIO(base64.b64decode(uri.partition(",")[2]))


def test_a_title_stays_text(tmp_path):
    page.write_page(tmp_path / "new" / "page.html", "base.html", "<script>é</script>")
    html = (tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;é" in html
    assert "<script" not in html


def test_pictures_keep_every_pixel():
    frames = np.random.default_rng(0).integers(0, 256, (3, 5, 7, 3), np.uint8)
    shown = [
        np.array(frame.convert("RGB"))
        for frame in ImageSequence.Iterator(Image.open(content(page.animation(frames, 10))))
    ]
    np.testing.assert_array_equal(shown, frames)
    np.testing.assert_array_equal(Image.open(content(page.still(frames[0]))), frames[0])


def test_a_mosaic_fills_rows_first():
    clips = np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1, 1).repeat(3, axis=-1)
    assert mosaic(clips, columns=2)[0, :, :, 0].tolist() == [[0, 255, 1], [255, 255, 255], [2, 255, 255]]


def test_a_chart_is_repeatable_and_reads_no_mathematics_in_names():
    @page.chart
    def draw(name):
        figure = Figure()
        figure.subplots().set_title(name)
        return figure

    assert draw(r"$\nonsense$") == draw(r"$\nonsense$") != draw("other")
