"""Saliency networks. Each maps N x bands x H x W to logits N x 2 x H x W: the object, then its edge."""
