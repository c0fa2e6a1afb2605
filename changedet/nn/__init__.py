"""Change networks. Each maps both dates, stacked as N x (2 x bands) x H x W, to logits N x outputs x H x W."""
