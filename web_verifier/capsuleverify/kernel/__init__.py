"""The kernel: evidence and a reader's trust in, an immutable report out. It fetches nothing.

Read it in this order:

    report     checks, and the verdict that follows from them
    trust      what a reader brings, and the one method that every checkpoint goes through
    question   what the reader asks, and so which checks are owed
    evidence   what a host or a file offers, none of it believed
    view       a log as of one checkpoint: its key, its history and its notices
    entry      one entry with its record, and who may have signed it
    vouchers   witnesses, and other services' receipts
    lookup     look-ups that are proved whole, under the log's root of its index
    links      the capsules in the evidence, and the links between them
    capsule    `verify`: one capsule, its ancestors and the members of its trail
    supplied   the reader's own copies of capsules, and raw values
"""
