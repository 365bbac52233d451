"""Networks, their weights, and what is measured on them."""
