"""Evidence that capsule-emit and its kin hand out: capsules, with proofs from the producer's log.

That log is a Checkpointed Local Log, not one of ours. `v2` holds the rules of `evidence-bundle/v2`,
and `disclose_file` those of `capsule-emit disclose --out`. The other modules serve both.
"""
