"""Token ids in, losses out: batching, precision, the fused loss and non-finite handling."""
