"""Evidence that capsule-emit and its kin hand out: capsules, with proofs from the producer's log.

That log is a Checkpointed Local Log (CLL), not one of ours. `evidence_bundle` and `disclose_file`
are the two file formats. The other modules serve both.
"""
