"""A corpus on disk or in a bucket: WebDataset shards and their manifest."""
