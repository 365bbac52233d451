"""Self-motion video corpora from simulated worlds."""
