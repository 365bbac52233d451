"""The head "camera", which reads rotation and heading from the whole frame, through any pinhole lens."""
