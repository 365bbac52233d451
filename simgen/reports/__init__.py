"""Self-contained HTML reports. `page` is their frame; each other module fills the template of its own name."""
