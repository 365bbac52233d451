"""AirSim: its protocol, launching it, and its maps."""
