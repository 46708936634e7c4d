"""C2SP transparency logs: Merkle trees, tiles, notes, checkpoints, policies and proofs."""
