import pytest

from simgen.reports.folder import public_names


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["/home/me/runs/fog", "runs/clear", "gabor"], ["fog", "runs/clear", "gabor"]),
        (["/home/me/a/best.safetensors", "/data/b/best.safetensors"], ["a/best.safetensors", "b/best.safetensors"]),
        (["/home/me/gabor", "gabor"], ["me/gabor", "gabor"]),
        (["model"], ["model"]),
    ],
)
def test_a_report_names_no_more_of_a_path_than_it_must(names, shown):
    assert public_names(*names) == shown
