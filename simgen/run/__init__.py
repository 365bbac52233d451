"""A generation run: the plan, the workers, and Ray."""
