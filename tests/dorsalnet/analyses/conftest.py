import pytest

import dorsalnet


@pytest.fixture(scope="session")
def published(test_data):
    return dorsalnet.load(test_data / "reference" / "dorsalnet-published.pt")
