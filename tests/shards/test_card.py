from shards.card import write_card
from shards.manifest import Manifest
from shards.store import Store


def test_a_card_is_kept_up_to_date_until_it_is_edited(tmp_path):
    card = tmp_path / "README.md"
    for frames in 3, 4:
        write_card(Store(tmp_path), Manifest(config={"camera": {"frames": frames}}))
        assert f"of {frames} frames" in card.read_text()
    card.write_text(edited := card.read_text().replace("Self-motion corpus", "Our corpus"))
    write_card(Store(tmp_path), Manifest(config={"camera": {"frames": 5}}))
    assert card.read_text() == edited
