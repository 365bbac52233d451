"""What each kind of mover looks like, and how its parts move. Axes are x right, y forward, z up, from its middle."""
