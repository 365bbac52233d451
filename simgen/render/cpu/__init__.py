"""Drawing on the CPU, 16 triangles or fragments at a time."""
