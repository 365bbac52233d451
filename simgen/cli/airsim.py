"""Commands that serve AirSim's protocol and exchange corpora with the DorsalNet authors' layout."""
