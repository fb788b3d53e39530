"""Programs of torch.export and torch.fx, in memory or as .pt2 files."""
