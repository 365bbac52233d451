"""A corpus in a bucket, from its making to a model trained on it."""

import pytest

import simgen
from tests.shards.s3 import KEY, SECRET
from tests.simgen.run.rig import digests, shards_in

URL = "s3://bucket/out"


def test_an_outage_ends_the_run_cleanly_and_it_resumes(stage, s3, calm):
    stage.cue("dawdle")
    run = stage.run(URL, "--workers=1")
    run.until(lambda: shards_in(URL) >= 2)
    stage.cue("hang")
    s3.stop()
    stage.uncue("hang")
    output = run.ends(1)
    assert f"Cannot reach {URL}" in output

    s3.start()
    stage.uncue("dawdle")
    output += stage.run(URL, "--workers=1").ends()
    assert digests(URL) == calm  # so no credential is in the manifest or the card
    assert KEY not in output
    assert SECRET not in output
    assert simgen.verify(URL).clips == 40
    page = simgen.inspect(URL, stage.folder / "report.html", clips=2).page.read_text()
    assert "rigged_world" in page
    assert SECRET not in page


def test_training_on_a_bucket_is_training_on_its_copy(s3, tmp_path):
    pytest.importorskip("torch")
    from tests.train.synthetic import make_corpus
    from train.evaluation import evaluate
    from train.loop import train

    folder = make_corpus(s3.behind(URL), 8, 4, 4)
    settings = {"epochs": 1, "device": "cpu", "batch_size": 4}
    far, near = (train(corpus, tmp_path / name, settings) for name, corpus in {"far": URL, "near": folder}.items())
    assert far.best_loss == near.best_loss
    scores = [evaluate(tmp_path / "far", corpus, "test", device="cpu").summary() for corpus in (URL, folder)]
    assert scores[0] | {"corpus": ""} == scores[1] | {"corpus": ""}
