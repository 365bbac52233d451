"""Motion, poses, the camera and the collision rule: what every simulator shares."""
